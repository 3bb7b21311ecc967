#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pellucid/tensor.h"
#include "pellucid/value_info.h"

namespace pellucid {

struct Graph;

/// A size that neither the model nor the user gave.
struct DefaultedDimension {
  size_t axis = 0;
  /// "" where the model has no name for it.
  std::string name;
  int64_t size = 0;
};

struct ChosenShape {
  Shape shape;
  std::vector<DefaultedDimension> defaulted;
};

/// Chooses sizes for the free dimensions of a model's inputs. Dimensions of one name get one size;
/// so do unnamed ones at the same axis of inputs that are declared alike. A decoder's total
/// length is that of its past and its new tokens together.
class FreeDimensions {
 public:
  FreeDimensions() = default;
  /// Heeds what the graph demands of its inputs.
  explicit FreeDimensions(const Graph& graph);

  /// Notes a shape that the user gave. Call it for all of those before choose().
  void learn(const ValueInfo& input, const Shape& shape);
  /// Throws kInvalidArgument when the model does not even declare a rank.
  ChosenShape choose(const ValueInfo& input);

 private:
  struct Size {
    int64_t value = 0;
    bool given = false;
  };

  int64_t usual_size(const ValueInfo& input, size_t axis) const;

  std::map<std::string, Size> sizes_;
  /// By input.
  std::map<std::string, int64_t> head_sizes_;
  /// Of a decoder, where they are given or fixed.
  std::optional<int64_t> past_;
  std::optional<int64_t> tokens_;
  std::optional<int64_t> total_;
};

}  // namespace pellucid
