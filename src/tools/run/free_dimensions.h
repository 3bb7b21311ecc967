#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "pellucid/tensor.h"
#include "pellucid/value_info.h"

namespace pellucid {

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
/// so do unnamed ones at the same axis of inputs that are declared alike.
class FreeDimensions {
 public:
  /// Notes a shape that the user gave. Call it for all of those before choose().
  void learn(const ValueInfo& input, const Shape& shape);
  /// Throws kInvalidArgument when the model does not even declare a rank.
  ChosenShape choose(const ValueInfo& input);

 private:
  struct Size {
    int64_t value = 0;
    bool given = false;
  };
  std::map<std::string, Size> sizes_;
};

}  // namespace pellucid
