#include "runtime/execute/targets.h"

#include <algorithm>
#include <cstdint>
#include <limits>

namespace pellucid {
namespace {

/// The memory of a target or of an argument.
struct Region {
  uintptr_t begin = 0;
  uintptr_t end = 0;
  int buffer = 0;
  /// -1 for an argument.
  int target = -1;
};

Region region_of(const Tensor& tensor, size_t bytes, int buffer, int target = -1) {
  // The items of a container may lie anywhere.
  if (kContainers.contains(tensor.type()))
    return {0, std::numeric_limits<uintptr_t>::max(), buffer};
  const auto begin = reinterpret_cast<uintptr_t>(tensor.data());
  return {begin, begin + bytes, buffer, target};
}

/// For two that overlap.
bool may_overwrite(const Plan& plan, const Region& target, const Region& other) {
  const Buffer& written = plan.buffers[target.buffer];
  const Buffer& read = plan.buffers[other.buffer];
  const bool appends =
      written.past == other.buffer && other.begin == target.begin && read.last == written.first;
  return other.target < 0 && (read.last < written.first || appends);
}

}  // namespace

std::vector<bool> direct_targets(const Plan& plan, std::span<const Tensor* const> arguments,
                                 Targets targets) {
  std::vector<bool> is_direct(targets.size());
  std::vector<Region> regions;
  for (int i = 0; i < std::ssize(targets); ++i) {
    if (targets[i] == nullptr) continue;
    const Result& result = plan.results[i];
    const Operand& operand = result.operand;
    if (targets[i]->type() != operand.type || targets[i]->shape() != operand.shape) return {};
    regions.push_back(region_of(*targets[i], result.bytes, operand.address.buffer, i));
    is_direct[i] = result.exclusive && !plan.buffers[operand.address.buffer].on_device &&
                   regions.back().begin % byte_size_of(operand.type, 1) == 0;
  }
  if (regions.empty()) return {};
  for (int i = 0; i < std::ssize(plan.buffers); ++i) {
    const Buffer& buffer = plan.buffers[i];
    if (buffer.home != Buffer::Home::kArgument) break;  // Those come first.
    if (!buffer.on_device)
      regions.push_back(region_of(*arguments[buffer.position], buffer.bytes, i));
  }

  std::ranges::sort(regions, {}, &Region::begin);
  const auto check = [&](const Region& own, const Region& other) {
    if (own.target >= 0 && !may_overwrite(plan, own, other)) is_direct[own.target] = false;
  };
  for (auto low = regions.begin(); low != regions.end(); ++low) {
    for (auto high = low + 1; high != regions.end() && high->begin < low->end; ++high) {
      check(*low, *high);
      check(*high, *low);
    }
  }
  return is_direct;
}

}  // namespace pellucid
