#include "runtime/execute/targets.h"

#include <cstdint>

namespace pellucid {
namespace {

struct Region {
  Region(const std::byte* data, size_t bytes)
      : begin(reinterpret_cast<uintptr_t>(data)), end(begin + bytes) {}

  bool overlaps(const Region& other) const { return begin < other.end && other.begin < end; }

  uintptr_t begin;
  uintptr_t end;
};

}  // namespace

bool targets_fit(const Plan& plan, Targets targets) {
  for (size_t i = 0; i < targets.size(); ++i) {
    if (targets[i] == nullptr) continue;
    const Operand& result = plan.results[i].operand;
    if (targets[i]->type() != result.type || targets[i]->shape() != result.shape) return false;
  }
  return true;
}

bool can_write_directly(const Plan& plan, size_t result, std::span<const Tensor* const> arguments,
                        Targets targets) {
  if (targets[result] == nullptr || !plan.results[result].exclusive) return false;
  const Operand& operand = plan.results[result].operand;
  const Buffer& written = plan.buffers[operand.address.buffer];
  const Region target(targets[result]->data(), written.bytes);
  if (written.on_device || target.begin % byte_size_of(operand.type, 1) != 0) return false;

  for (size_t i = 0; i < targets.size(); ++i) {
    if (i == result || targets[i] == nullptr) continue;
    if (target.overlaps({targets[i]->data(), plan.results[i].bytes})) return false;
  }
  // The arguments' buffers come first.
  for (int i = 0; plan.buffers[i].home == Buffer::Home::kArgument; ++i) {
    const Buffer& read = plan.buffers[i];
    const Tensor& argument = *arguments[read.position];
    if (read.last < written.first || read.on_device) continue;
    // The items of a container may lie anywhere.
    if (kContainers.contains(argument.type())) return false;
    const Region source(argument.data(), read.bytes);
    const bool appends =
        written.past == i && source.begin == target.begin && read.last == written.first;
    if (target.overlaps(source) && !appends) return false;
  }
  return true;
}

}  // namespace pellucid
