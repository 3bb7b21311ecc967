#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/diff/line_diff.h"
#include "tools/render/terminal.h"

namespace pellucid {

/// changes_text() of two text plots. If that is long, it leaves out constants, where many change,
/// and lines whose operators repeat those above. A last line then says how to see all.
std::string folded_changes_text(std::string_view first, std::string_view second, Palette palette);

/// For each block of a long diff, whether a page may fold it: it changes only constants, or
/// operators as a block above does, or lies between two such.
std::vector<bool> foldable_blocks(const std::vector<DiffBlock>& blocks);

}  // namespace pellucid
