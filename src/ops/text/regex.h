#pragma once

#include <memory>
#include <string>

#include <re2/re2.h>

namespace pellucid {

/// Which of the matches that begin at one place is taken.
enum class MatchChoice { kFirstAlternative, kLongest };

/// In bounded memory. Throws kInvalidGraph for a wrong pattern, and kUnsupported for a huge one.
std::shared_ptr<const RE2> compile_pattern(const std::string& pattern,
                                           MatchChoice choice = MatchChoice::kFirstAlternative);

}  // namespace pellucid
