#pragma once

#include <span>
#include <string>

#include "tools/doctor/examination.h"
#include "tools/profile/findings.h"
#include "tools/render/terminal.h"

namespace pellucid {

std::string doctor_text(const Examination& examination, std::span<const Finding> findings,
                        Palette palette);
std::string doctor_json(const Examination& examination, std::span<const Finding> findings);

}  // namespace pellucid
