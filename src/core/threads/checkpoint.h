#pragma once

namespace pellucid {

/// Has a say between the steps of every run that its thread makes while it lives, however deep in
/// subgraphs. Supervisors nest, and the innermost counts.
class Supervisor {
 public:
  Supervisor();
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  virtual ~Supervisor();

  /// Ends the run by throwing. The engine holds no lock meanwhile.
  virtual void check() = 0;

 private:
  Supervisor* outer_;
};

/// A place where a run can be stopped.
class Checkpoint {
 public:
  /// Finds the calling thread's supervisor.
  Checkpoint();

  void pass() const {
    if (supervisor_ != nullptr) supervisor_->check();
  }

 private:
  Supervisor* supervisor_;
};

}  // namespace pellucid
