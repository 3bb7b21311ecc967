#include "runtime/execute/workspace.h"

#include <algorithm>
#include <exception>
#include <utility>

#include "core/system/memory.h"
#include "core/system/memory_budget.h"
#include "gpu/device/device.h"
#include "runtime/describe/outline.h"
#include "runtime/execute/targets.h"

namespace pellucid {
namespace {

// Filling fresh pages costs a run a small part of its time, so an arena need not wait long for the
// next large input.
constexpr int kMostSpareRuns = 32;
constexpr Tick kMostSpareTime = 2'000'000'000;
constexpr size_t kLeastReleasedBytes = size_t{1} << 20;

/// The node that writes the largest of the buffers that a run allocates; "" if there is none.
std::string hungriest_node(const Plan& plan) {
  const Buffer* largest = nullptr;
  for (const Buffer& buffer : plan.buffers) {
    if (buffer.home != Buffer::Home::kArena && buffer.home != Buffer::Home::kHeap) continue;
    if (largest == nullptr || buffer.bytes > largest->bytes) largest = &buffer;
  }
  if (largest == nullptr) return "";
  const std::vector<Step> steps = outline_of(plan).steps;
  const auto step = std::ranges::find(steps, largest->first, &Step::moment);
  return step != steps.end() && step->node != nullptr ? step->node->label() : "";
}

/// Has a failure name the node that needs most.
template <typename Allocate>
std::shared_ptr<std::byte> allocate_for(const Plan& plan, const Allocate& allocate) {
  try {
    return allocate();
  } catch (const std::exception&) {
    rethrow_caught_in(hungriest_node(plan));
  }
}

}  // namespace

DeviceWorkspace& Workspace::on(const Accelerator& accelerator) {
  if (device_ == nullptr) device_ = std::make_unique<DeviceWorkspace>(accelerator);
  return *device_;
}

std::byte* const* Workspace::bind(const Plan& plan, std::span<const Tensor* const> arguments,
                                  Targets targets) {
  if (arena_ == nullptr || plan.arena_bytes > arena_bytes_) {
    arena_.reset();
    arena_ = allocate_for(plan, [&] { return allocate(plan.arena_bytes); });
    arena_bytes_ = plan.arena_bytes;
  }
  needed_bytes_ = std::max(needed_bytes_, plan.arena_bytes);
  std::byte* const device_arena =
      plan.skeleton->uses_device ? device_->arena(plan.device_arena_bytes) : nullptr;
  const std::vector<int>& slots = plan.skeleton->slots;
  addresses_.resize(plan.buffers.size() + slots.size());
  heap_.resize(plan.buffers.size());
  const std::vector<bool> is_direct = direct_targets(plan, arguments, targets);
  for (size_t i = 0; i < is_direct.size(); ++i) {
    if (!is_direct[i]) continue;
    const auto owner = std::make_shared<Tensor>(*targets[i]);
    heap_[plan.results[i].operand.address.buffer] = {owner, owner->data()};
  }
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    const Buffer& buffer = plan.buffers[i];
    // Actions never write to arguments or constants.
    switch (buffer.home) {
      case Buffer::Home::kArena:
        addresses_[i] = (buffer.on_device ? device_arena : arena_.get()) + buffer.position;
        break;
      case Buffer::Home::kHeap:
        if (heap_[i] == nullptr) {
          heap_[i] = buffer.on_device
                         ? device_->device().allocate(buffer.bytes)
                         : allocate_for(plan, [&] { return outputs_.take(buffer.bytes); });
        }
        addresses_[i] = heap_[i].get();
        break;
      case Buffer::Home::kArgument:
        addresses_[i] = const_cast<std::byte*>(arguments[buffer.position]->data());
        break;
      case Buffer::Home::kConstant:
        addresses_[i] = const_cast<std::byte*>(buffer.data);
        break;
    }
  }
  for (size_t i = 0; i < slots.size(); ++i)
    addresses_[plan.buffers.size() + i] = addresses_[slots[i]];
  return addresses_.data();
}

std::vector<Tensor> Workspace::take_results(const Plan& plan,
                                            std::span<const Tensor* const> arguments) {
  was_original_.swap(is_original);
  is_original.clear();
  std::vector<Tensor> tensors;
  tensors.reserve(plan.resume ? plan.resume->arguments.size() : plan.results.size());
  for (const Result& result : plan.results) {
    const Operand& operand = result.operand;
    const Buffer& buffer = plan.buffers[operand.address.buffer];
    const auto view = [&] {
      return Tensor::view(operand.type, operand.shape,
                          Frame{addresses_.data()}.at<void>(operand.address),
                          heap_[operand.address.buffer]);
    };
    if (buffer.home == Buffer::Home::kHeap) {
      tensors.push_back(view());
      is_original.push_back(result.exclusive);
      continue;
    }
    const bool is_argument = buffer.home == Buffer::Home::kArgument;
    const Tensor& source = is_argument ? *arguments[buffer.position] : buffer.constant->plain;
    if (source.type() != operand.type || source.size() != operand.size()) {
      // A view would have to hold on to its source, and a loop could chain such views without end.
      tensors.push_back(view().clone());
      is_original.push_back(true);
      continue;
    }
    tensors.push_back(source.reshaped(operand.shape));
    const bool inherits =
        is_argument && buffer.position < was_original_.size() && was_original_[buffer.position];
    if (inherits) was_original_[buffer.position] = false;
    is_original.push_back(inherits);
  }
  for (const Result& result : plan.results) heap_[result.operand.address.buffer].reset();
  return tensors;
}

void Workspace::age() {
  const size_t needed = std::exchange(needed_bytes_, 0);
  if (arena_bytes_ < kLeastReleasedBytes) return;
  if (needed >= arena_bytes_ / 2) {
    last_need_ = now();
    spare_runs_ = 0;
  } else if (++spare_runs_ >= kMostSpareRuns || now() - last_need_ >= kMostSpareTime) {
    release_host_memory();
  }
}

void Workspace::release_host_memory() {
  const ReturnPagesScope scope;
  arena_.reset();
  arena_bytes_ = 0;
  outputs_ = OutputPool();
}

void WorkspacePool::age() {
  const std::lock_guard lock(mutex_);
  for (const std::unique_ptr<Workspace>& workspace : idle_) workspace->age();
}

void WorkspacePool::release(Arenas arenas) {
  const std::lock_guard lock(mutex_);
  for (const std::unique_ptr<Workspace>& workspace : idle_) workspace->release_host_memory();
  if (arenas == Arenas::kAll) idle_.clear();
}

WorkspacePool::Loan::Loan(WorkspacePool& pool) : pool_(pool) {
  const std::lock_guard lock(pool.mutex_);
  if (pool.idle_.empty()) {
    pool.idle_.reserve(pool.lent_ + 1);  // So that giving it back cannot throw.
    workspace_ = std::make_unique<Workspace>();
  } else {
    workspace_ = std::move(pool.idle_.back());
    pool.idle_.pop_back();
  }
  ++pool.lent_;
}

WorkspacePool::Loan::~Loan() {
  const std::lock_guard lock(pool_.mutex_);
  --pool_.lent_;
  // What a failed run holds could leave the next one no room.
  if (std::uncaught_exceptions() == 0) pool_.idle_.push_back(std::move(workspace_));
}

}  // namespace pellucid
