#pragma once

// Finds the fastest choice within a budget by trying whole models. It measures nothing itself.

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "tools/quantize/trade_off.h"

namespace pellucid::quantize {

/// Tries choices until it knows the fastest on the table's path that fits `budget`, and then
/// spends what that leaves. `error_of` measures a choice's error, margin included.
void search_budget(const CostTable& table, double budget,
                   const std::function<double(const Choice&)>& error_of);

/// The position of the winner among times that are in the order of preference: a later one must be
/// clearly faster than the best before it.
size_t winner_of(std::span<const double> times);

}  // namespace pellucid::quantize
