#include "runtime/workspace.h"

#include "core/memory.h"

namespace pellucid {

std::byte* const* Workspace::bind(const Plan& plan, std::span<const Tensor* const> arguments) {
  if (arena_ == nullptr || plan.arena_bytes > arena_bytes_) {
    arena_.reset();
    arena_ = allocate(plan.arena_bytes);
    arena_bytes_ = plan.arena_bytes;
  }
  addresses_.resize(plan.buffers.size());
  heap_.resize(plan.buffers.size());
  for (size_t i = 0; i < plan.buffers.size(); ++i) {
    const Buffer& buffer = plan.buffers[i];
    // Actions never write to arguments or constants.
    switch (buffer.home) {
      case Buffer::Home::kArena:
        addresses_[i] = arena_.get() + buffer.position;
        break;
      case Buffer::Home::kHeap:
        heap_[i] = allocate(buffer.bytes);
        addresses_[i] = heap_[i].get();
        break;
      case Buffer::Home::kArgument:
        addresses_[i] = const_cast<std::byte*>(arguments[buffer.position]->data());
        break;
      case Buffer::Home::kConstant:
        addresses_[i] = const_cast<std::byte*>(buffer.constant.data());
        break;
    }
  }
  return addresses_.data();
}

std::vector<Tensor> Workspace::take_results(const Plan& plan,
                                            std::span<const Tensor* const> arguments,
                                            bool may_share) {
  std::vector<Tensor> tensors;
  tensors.reserve(plan.results.size());
  for (const Result& result : plan.results) {
    const Operand& operand = result.operand;
    const Buffer& buffer = plan.buffers[operand.address.buffer];
    std::shared_ptr<void> owner = heap_[operand.address.buffer];
    if (may_share && buffer.home != Buffer::Home::kHeap) {
      const bool is_argument = buffer.home == Buffer::Home::kArgument;
      owner = std::make_shared<Tensor>(is_argument ? *arguments[buffer.position] : buffer.constant);
    }
    Tensor tensor =
        Tensor::view(operand.type, operand.shape,
                     Frame{addresses_.data()}.at<void>(operand.address), std::move(owner));
    tensors.push_back(may_share || result.exclusive ? std::move(tensor) : tensor.clone());
  }
  for (const Result& result : plan.results) heap_[result.operand.address.buffer].reset();
  return tensors;
}

WorkspacePool::Loan::Loan(WorkspacePool& pool) : pool_(pool) {
  const std::lock_guard lock(pool.mutex_);
  if (pool.idle_.empty()) {
    pool.idle_.reserve(pool.idle_.capacity() + 1);  // So that giving it back cannot throw.
    workspace_ = std::make_unique<Workspace>();
  } else {
    workspace_ = std::move(pool.idle_.back());
    pool.idle_.pop_back();
  }
}

WorkspacePool::Loan::~Loan() {
  const std::lock_guard lock(pool_.mutex_);
  pool_.idle_.push_back(std::move(workspace_));
}

}  // namespace pellucid
