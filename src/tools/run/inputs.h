#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "pellucid/session.h"
#include "tools/run/free_dimensions.h"

namespace pellucid {

/// What the user says of a model's inputs, as typed. Since names may contain `=`, it takes the
/// model to tell where each one ends.
struct InputRequest {
  /// Each "NAME=FILE", or a FILE that names its arrays.
  std::vector<std::string> files;
  /// Each "NAME=1x3x224x224".
  std::vector<std::string> shapes;
  /// Values that are in memory already.
  Feeds tensors;
  /// A folder of samples, in the place of all those.
  std::string data;
};

/// What a command knows of a model's inputs.
struct InputRules {
  /// Those that the decoding loop makes for each run. Giving one is a mistake.
  std::set<std::string> fed_by_loop;
  /// For inputs that are not given.
  std::map<std::string, Shape> shapes;
};

/// An input's values, and where they came from.
struct PreparedInput {
  std::string name;
  Tensor tensor;
  /// "" unless read from one.
  std::string file;
  /// The type given, where that had to be converted.
  ElementType converted_from = ElementType::kUndefined;
  /// The kind of values generated; "" when given.
  std::string generated;
  std::vector<DefaultedDimension> defaulted;
};

/// `tensor` in the containers that `input` has, and in its type if that loses nothing, or if it is
/// NumPy's default float64 for a float32.
PreparedInput given_input(const ValueInfo& input, Tensor tensor, const std::string& file = "");

/// Reads the inputs given, and generates the others that `engine` needs. In the model's order.
std::vector<PreparedInput> prepare_inputs(const Engine& engine, const InputRequest& request,
                                          const InputRules& rules = {});

Feeds feeds_of(const std::vector<PreparedInput>& inputs);

/// Reads "1x3x224", "1,3,224", "[1, 3, 224]" or "(1, 3, 224)"; "[]" is a scalar's.
Shape parse_shape(std::string_view text);

/// Reads each "NAME=1x3x224x224", where NAME must be one of `inputs`.
std::map<std::string, Shape> parse_input_shapes(const std::vector<std::string>& assignments,
                                                const std::vector<ValueInfo>& inputs);

}  // namespace pellucid
