#include "core/threads/checkpoint.h"

#include <utility>

namespace pellucid {
namespace {

thread_local Supervisor* innermost = nullptr;

}  // namespace

Supervisor::Supervisor() : outer_(std::exchange(innermost, this)) {}

Supervisor::~Supervisor() { innermost = outer_; }

Checkpoint::Checkpoint() : supervisor_(innermost) {}

}  // namespace pellucid
