#pragma once

// What the operators share that treat each row of their input by itself.

#include <algorithm>
#include <exception>
#include <mutex>
#include <span>
#include <vector>

#include "cpu/lowering.h"

namespace pellucid::cpu {

/// Rounding to float32 changes a number by at most this share.
inline constexpr double kUnitRoundoff = 0x1p-24;

inline constexpr int64_t kMostBlockRows = 256;

/// A node's input and outputs, all row-major, and its reference kernel. That takes the rows for
/// which float32 is not enough.
class NodeRows {
 public:
  /// Whether the node names all its outputs.
  static bool can_plan(const Node& node);
  NodeRows(const Node& node, PlanBuilder& builder);

  /// The input is a matrix, or one row.
  int64_t count() const { return count_; }
  int64_t features() const { return operands_.front().shape.back(); }
  const Operand& input() const { return operands_.front(); }
  const Operand& output(size_t index) const { return operands_[1 + index]; }
  /// The last output.
  const Operand& scores() const { return operands_.back(); }
  /// A classifier's first output; null for other nodes.
  int64_t* labels(const Frame& frame) const {
    return operands_.size() > 2 ? frame.at<int64_t>(output(0).address) : nullptr;
  }

  void run_reference(const Frame& frame, int64_t first, int64_t count) const;
  /// The same for each row `first + i` that is `marked[i]`.
  void run_reference(const Frame& frame, int64_t first, std::span<const bool> marked) const;

 private:
  const Kernel* kernel_;
  std::vector<Operand> operands_;
  int64_t count_;
};

/// One identity, whatever the plans, for the list of floats `name`, so that it is packed once. A
/// node can have only one such list.
Weight attribute_weight(const Node& node, std::string_view name, PlanBuilder& builder);

/// Calls `body(first, count, thread_id)` for blocks of `block_rows`, whatever the threads. `work`
/// is that of a row, in the unit of kGrain. Throws what the first block that failed has thrown.
template <typename Body>
void for_each_block(const Frame& frame, int64_t rows, int64_t block_rows, int64_t work,
                    const Body& body) {
  std::mutex mutex;
  std::exception_ptr error;
  int64_t failed = rows;
  const auto run = [&](int64_t begin, int64_t end, int thread_id) {
    try {
      for (int64_t first = begin * block_rows; first < end * block_rows; first += block_rows) {
        body(first, std::min(block_rows, rows - first), thread_id);
      }
    } catch (...) {
      const std::lock_guard lock(mutex);
      if (begin < failed) error = std::current_exception();
      failed = std::min(failed, begin);
    }
  };
  frame.threads.for_ranges(ceil_div(rows, block_rows), ceil_div(kGrain, block_rows * work), run);
  if (error) std::rethrow_exception(error);
}

}  // namespace pellucid::cpu
