#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace pellucid {

/// "25,557,032", for a count that is not negative.
std::string grouped_text(int64_t count);

/// "8.22 GFLOP", "512 B": three digits, and a prefix that stands for a power of 1,000.
std::string scaled_text(double amount, std::string_view unit);

}  // namespace pellucid
