#pragma once

#include <string>

#include "analysis/verify_model.h"
#include "report/terminal.h"

namespace pellucid {

std::string verify_text(const VerifyResult& result, Palette palette);
std::string verify_json(const VerifyResult& result);

}  // namespace pellucid
