#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <unordered_map>
#include <vector>

#include "formats/onnxruntime/block_size.h"
#include "formats/onnxruntime/blocked_filter.h"
#include "formats/onnxruntime/builder.h"

namespace pellucid::dialects {

/// The values of one graph that are in the NCHWc layout. Each becomes a plain tensor of the
/// channels that something reads, which leaves out those that only fill the last block.
class BlockedValues {
 public:
  static constexpr int64_t kAll = std::numeric_limits<int64_t>::max();

  /// What holds for a set of values that must have the same channels, such as an Add's.
  struct Channels {
    /// With the padding; 0 where no filter tells.
    int64_t padded = 0;
    /// How many of the first ones are read, or kAll.
    int64_t needed = 0;
  };

  /// Refuses a node that reads a blocked value and would mean something else on a plain one. The
  /// Reshapes that expose the blocks, for broadcasting, become Identity nodes.
  BlockedValues(Graph& graph, const Facts& facts, BlockSize& block_size);

  bool contains(const Value& value) const { return sets_.contains(value); }
  Channels channels(const Value& value) const;
  BlockedFilter filter_of(const Node& conv) const;

  /// Notes what a value's true number of channels tells of the block size.
  void note_true_channels(const Value& value, int64_t count) const;
  int64_t block_size() const { return block_size_.assumed(); }

 private:
  struct Set {
    /// Itself for the one that stands for all that were joined.
    size_t parent = 0;
    Channels channels;
  };

  size_t root_of(const Value& value) const;
  void add(const Value& value, Channels channels);
  void merge(size_t root, Channels channels);
  void join(const Value& a, const Value& b);

  const Tensor* constant(const Value& value) const;
  void visit_nchwc(const Node& node);
  void visit_conv(const Node& conv);
  void visit_reader(Node& node);
  bool is_wrapping(const Node& reshape);

  const Facts& facts_;
  BlockSize& block_size_;
  std::unordered_map<Value, size_t> sets_;
  /// Looking a root up shortens the path to it.
  mutable std::vector<Set> forest_;
};

}  // namespace pellucid::dialects
