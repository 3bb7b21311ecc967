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

// These diagnose each phase, and report its findings after the speed of both.
std::string doctor_text(const GenerationExamination& examination, Palette palette);
std::string doctor_json(const GenerationExamination& examination);

}  // namespace pellucid
