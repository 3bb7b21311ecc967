#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "tools/verify/run_values.h"

namespace pellucid {

/// Two values that stand for the same thing, as positions in two runs.
struct ValuePair {
  size_t expected = 0;
  size_t actual = 0;
  /// Otherwise each is the nearest to the other among the values of its size.
  bool by_name = false;
};

/// In the order of `expected`. `outputs` has the name in `actual` of each output in `expected`.
std::vector<ValuePair> pair_values(const RunValues& expected, const RunValues& actual,
                                   const std::map<std::string, std::string>& outputs);

}  // namespace pellucid
