#pragma once

#include <span>
#include <string>

#include "analysis/examination.h"
#include "analysis/findings.h"
#include "report/terminal.h"

namespace pellucid {

std::string doctor_text(const Examination& examination, std::span<const Finding> findings,
                        Palette palette);
std::string doctor_json(const Examination& examination, std::span<const Finding> findings);

}  // namespace pellucid
