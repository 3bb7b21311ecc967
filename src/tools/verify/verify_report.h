#pragma once

#include <string>

#include "tools/render/terminal.h"
#include "tools/verify/verify_model.h"

namespace pellucid {

std::string verify_text(const VerifyResult& result, Palette palette);
std::string verify_json(const VerifyResult& result);

}  // namespace pellucid
