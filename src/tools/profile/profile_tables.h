#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "tools/profile/profile.h"
#include "tools/render/table.h"

namespace pellucid {

// Each has `most_rows` rows, one for the rest, one for the time outside steps, and the total.

/// `noun` says what the groups are: "operator" or "module".
Table group_table(const Profile& profile, std::vector<GroupProfile> groups, const std::string& noun,
                  size_t most_rows);

/// Two lines for each node: its figures, then its kernel and shapes.
Table node_table(const Profile& profile, size_t most_rows);

/// "1×3×224×224".
std::string dimensions_text(const Shape& shape);

}  // namespace pellucid
