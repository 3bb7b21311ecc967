#pragma once

#include <string>

#include "analysis/profile_model.h"
#include "report/terminal.h"

namespace pellucid {

/// What a row of the profile table stands for.
enum class Grouping { kOperator, kNode };

/// The rows of the table add up to its total, to the last digit printed.
std::string profile_text(const ProfileResult& result, Grouping grouping, Palette palette);

/// Has both groupings.
std::string profile_json(const ProfileResult& result);

}  // namespace pellucid
