#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/plan.h"

namespace pellucid {

/// The memory of one run at a time.
class Workspace {
 public:
  /// Gives each of the plan's buffers its address.
  std::byte* const* bind(const Plan& plan, std::span<const Tensor* const> arguments);

  /// The plan's results after its actions have run. Unless `may_share`, each owns its memory alone.
  std::vector<Tensor> take_results(const Plan& plan, std::span<const Tensor* const> arguments,
                                   bool may_share);

  /// Room to build a plan's key without allocating.
  std::vector<int64_t> key;

 private:
  std::shared_ptr<std::byte> arena_;
  size_t arena_bytes_ = 0;
  std::vector<std::byte*> addresses_;
  std::vector<std::shared_ptr<std::byte>> heap_;
};

/// Lends each run a workspace, so that there are as many as there have been runs at once.
class WorkspacePool {
 public:
  class Loan {
   public:
    explicit Loan(WorkspacePool& pool);
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan();

    Workspace& operator*() const { return *workspace_; }

   private:
    WorkspacePool& pool_;
    std::unique_ptr<Workspace> workspace_;
  };

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Workspace>> idle_;
};

}  // namespace pellucid
