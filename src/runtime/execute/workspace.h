#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "runtime/execute/device_workspace.h"
#include "runtime/execute/output_pool.h"
#include "runtime/link/plan.h"
#include "runtime/program.h"

namespace pellucid {

/// The memory of one run at a time.
class Workspace {
 public:
  /// To be called before a plan that uses the device is bound.
  DeviceWorkspace& on(const Accelerator& accelerator);

  /// Gives each of the plan's buffers its address, which for a result may be that of its target.
  std::byte* const* bind(const Plan& plan, std::span<const Tensor* const> arguments,
                         Targets targets);

  /// The plan's results after its actions have run. They may share memory with each other, with
  /// arguments and with constants. Makes `is_original`, which told of the arguments, tell of them.
  std::vector<Tensor> take_results(const Plan& plan, std::span<const Tensor* const> arguments);

  /// After the last plan of a run.
  void end_run() { outputs_.end_run(); }

  /// After each run of the whole program, while it is idle. Gives the host's memory back once runs
  /// have needed under half of it for a while.
  void age();
  void release_host_memory();

  /// For each value at hand between two plans, whether it fills memory that this run allocated, and
  /// is the only value so marked that does. Such a value can go to the caller without a copy.
  std::vector<bool> is_original;
  /// Room to build a plan's key without allocating.
  std::vector<int64_t> key;
  /// The same for the arguments of a plan, and for the inputs of the node after it.
  std::vector<const Tensor*> next_arguments;
  std::vector<const Tensor*> inputs;

 private:
  std::shared_ptr<std::byte> arena_;
  size_t arena_bytes_ = 0;
  /// The most that a plan has asked for since age() was called.
  size_t needed_bytes_ = 0;
  /// When the arena was last needed, and the runs since.
  Tick last_need_ = 0;
  int spare_runs_ = 0;
  std::vector<std::byte*> addresses_;
  std::vector<bool> was_original_;
  std::vector<std::shared_ptr<std::byte>> heap_;
  OutputPool outputs_;
  std::unique_ptr<DeviceWorkspace> device_;
};

/// Lends each run a workspace, so that there are as many as there have been runs at once. Those
/// that stay idle give their memory back.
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

  /// For the idle workspaces.
  void age();
  void release(Arenas arenas);

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Workspace>> idle_;
  size_t lent_ = 0;
};

}  // namespace pellucid
