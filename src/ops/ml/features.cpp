// The operators of ai.onnx.ml that scale, encode and gather features.

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>
#include <string>
#include <vector>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "ops/ml/scores.h"
#include "ops/ml/tables.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"

namespace pellucid {
namespace {

constexpr TypeSet kFeaturesOrStrings = kStrings | kFeatureTypes;

/// For an attribute with one element for all features, or one for each.
void require_per_feature(const Fact& input, int64_t length, std::string_view name) {
  if (length <= 1 || !input.dims) return;
  const Dim features = input.rank() == 0 ? Dim(1) : input.dims->back();
  merge_dims(features, length, fmt::format("the features of the input and of '{}'", name));
}

void infer_scaler(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  for (const std::string_view name : {"offset", "scale"}) {
    require_per_feature(inputs[0], std::ssize(list_of<float>(node, name)), name);
  }
  outputs[0] = {.type = ElementType::kFloat32, .dims = inputs[0].dims};
}

void run_scaler(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const std::span<const float> offsets = list_of<float>(node, "offset");
  const std::span<const float> scales = list_of<float>(node, "scale");
  const std::vector<double> values = to_doubles(inputs[0]);
  const std::span<float> result = outputs[0].values<float>();
  for (size_t i = 0; i < values.size(); ++i) {
    double centered = values[i] - (offsets.empty() ? 0 : offsets[i % offsets.size()]);
    // A tree that follows can tell the last bit, so this rounds where float32 arithmetic does.
    if (inputs[0].type() != ElementType::kFloat64) centered = static_cast<float>(centered);
    result[i] = static_cast<float>(centered * (scales.empty() ? 1 : scales[i % scales.size()]));
  }
}

enum class Norm { kMax, kL1, kL2 };

Norm norm_of(const Node& node) {
  return static_cast<Norm>(choice_of(node, "norm", {"MAX", "L1", "L2"}));
}

void infer_normalizer(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  norm_of(node);
  samples_of(inputs[0]);
  outputs[0] = {.type = ElementType::kFloat32, .dims = inputs[0].dims};
}

void run_normalizer(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Norm norm = norm_of(node);
  const SampleRows samples(inputs[0]);
  float* result = outputs[0].values<float>().data();
  for (int64_t row = 0; row < samples.count(); ++row) {
    double sum = 0;
    for (const double x : samples[row]) sum += norm == Norm::kL2 ? x * x : std::abs(x);
    const double divisor = norm == Norm::kMax  ? std::ranges::max(samples[row])
                           : norm == Norm::kL2 ? std::sqrt(sum)
                                               : sum;
    for (const double x : samples[row])
      *result++ = static_cast<float>(divisor == 0 ? x : x / divisor);
  }
}

void run_binarizer(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const double threshold = attribute<float>(node, "threshold");
  std::vector<double> values = to_doubles(inputs[0]);
  for (double& x : values) x = x > threshold ? 1 : 0;
  convert_into(Tensor::view(ElementType::kFloat64, inputs[0].shape(), values.data()), outputs[0]);
}

std::string_view imputed_name(ElementType type) {
  return kFloats.kSet.contains(type) ? "imputed_value_floats" : "imputed_value_int64s";
}

void infer_imputer(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const std::string_view name = imputed_name(inputs[0].type);
  require_per_feature(inputs[0], required_table(node, {name}).size(), name);
  same_as_input(node, inputs, outputs);
}

void run_imputer(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const ElementType type = inputs[0].type();
  const Tensor imputed = convert(required_table(node, {imputed_name(type)}), type);
  const double real = attribute<float>(node, "replaced_value_float");
  const int64_t integer = attribute<int64_t>(node, "replaced_value_int64");
  visit_type(kFeatureTypes, type, [&]<typename T>(T) {
    const auto is_missing = [&](T x) {
      if constexpr (std::is_integral_v<T>) {
        return x == integer;
      } else {
        return x == real || (std::isnan(x) && std::isnan(real));
      }
    };
    const std::span<const T> fills = imputed.values<T>();
    const std::span<const T> values = inputs[0].values<T>();
    const std::span<T> result = outputs[0].values<T>();
    for (size_t i = 0; i < values.size(); ++i) {
      result[i] = is_missing(values[i]) ? fills[i % fills.size()] : values[i];
    }
  });
}

Tensor categories_of(const Node& node, ElementType input) {
  Tensor categories =
      required_table(node, {input == ElementType::kString ? "cats_strings" : "cats_int64s"});
  const ElementType expected = input == ElementType::kString ? input : ElementType::kInt64;
  require_type({.type = categories.type()}, TypeSet(expected), "the categories");
  return categories;
}

void infer_one_hot(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const int64_t count = categories_of(node, inputs[0].type).size();
  outputs[0] = {.type = ElementType::kFloat32, .dims = inputs[0].dims};
  if (outputs[0].dims) outputs[0].dims->emplace_back(count);
}

std::string element_text(const Tensor& values, int64_t index) {
  if (values.type() != ElementType::kString) return fmt::format("{}", to_doubles(values)[index]);
  return fmt::format("'{}'", values.values<std::string>()[index]);
}

Kernel prepare_one_hot(const Node& node) {
  const Tensor categories = required_table(node, {"cats_strings", "cats_int64s"});
  return [index = std::make_shared<const KeyIndex>(categories), count = categories.size(),
          allows_unknown = attribute<bool>(node, "zeros")](Inputs<Tensor> inputs,
                                                           std::span<Tensor> outputs) {
    const Tensor& input = inputs[0];
    const bool is_text = input.type() == ElementType::kString;
    std::vector<int64_t> positions =
        index->positions(is_text ? input : convert(input, ElementType::kInt64));
    if (kFloats.kSet.contains(input.type())) {
      const std::vector<double> values = to_doubles(input);
      for (size_t i = 0; i < values.size(); ++i) {
        if (!std::isfinite(values[i])) positions[i] = kNotFound;
      }
    }
    const std::span<float> result = outputs[0].values<float>();
    std::ranges::fill(result, 0.0F);
    for (int64_t i = 0; i < input.size(); ++i) {
      if (positions[i] != kNotFound) {
        result[i * count + positions[i]] = 1;
      } else if (!allows_unknown) {
        fail(ErrorKind::kInvalidArgument, "{} is not a known category", element_text(input, i));
      }
    }
  };
}

/// The value for a key that is not in the table.
Tensor default_of(const Node& node, ElementType type) {
  if (Tensor given = find_table(node, {"default_tensor"}); given.size() != 0) {
    require_length("default_tensor", given.size(), 1);
    require_type({.type = given.type()}, TypeSet(type), "'default_tensor'");
    return given;
  }
  if (type == ElementType::kString) {
    return Tensor::of<std::string>({}, {attribute<std::string>(node, "default_string")});
  }
  return convert(kFloats.kSet.contains(type)
                     ? Tensor::of<float>({}, {attribute<float>(node, "default_float")})
                     : Tensor::of<int64_t>({}, {attribute<int64_t>(node, "default_int64")}),
                 type);
}

Kernel encoder(const Node& node, const Tensor& keys, const Tensor& values) {
  return [index = std::make_shared<const KeyIndex>(keys), values,
          fallback = default_of(node, values.type())](Inputs<Tensor> inputs,
                                                      std::span<Tensor> outputs) {
    take_into(values, index->positions(inputs[0]), fallback, outputs[0]);
  };
}

/// Turns strings into their numbers, and numbers into their strings.
Kernel two_way_encoder(const Node& node, const Tensor& strings, const Tensor& numbers) {
  return [encode = encoder(node, strings, numbers), decode = encoder(node, numbers, strings)](
             Inputs<Tensor> inputs, std::span<Tensor> outputs) {
    (inputs[0].type() == ElementType::kString ? encode : decode)(inputs, outputs);
  };
}

void infer_two_way(const Fact& input, std::span<Fact> outputs) {
  require_type(input, kStrings | TypeSet(ElementType::kInt64), "the input");
  const bool is_text = input.type == ElementType::kString;
  outputs[0] = {.type = is_text ? ElementType::kInt64 : ElementType::kString, .dims = input.dims};
}

void infer_category_mapper(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_length("cats_int64s", categories_of(node, ElementType::kInt64).size(),
                 categories_of(node, ElementType::kString).size());
  infer_two_way(inputs[0], outputs);
}

Kernel prepare_category_mapper(const Node& node) {
  return two_way_encoder(node, categories_of(node, ElementType::kString),
                         categories_of(node, ElementType::kInt64));
}

/// LabelEncoder had a list of classes before.
constexpr int kKeysAndValuesSince = 2;

Tensor keys_of(const Node& node) {
  return required_table(node, {"keys_strings", "keys_int64s", "keys_floats", "keys_tensor"});
}

Tensor values_of(const Node& node) {
  return required_table(node,
                        {"values_strings", "values_int64s", "values_floats", "values_tensor"});
}

void infer_label_encoder(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  if (node.opset < kKeysAndValuesSince) {
    node.attributes.required<std::vector<std::string>>("classes_strings");
    return infer_two_way(inputs[0], outputs);
  }
  const Tensor keys = keys_of(node);
  const Tensor values = values_of(node);
  if (keys.size() != values.size()) {
    fail(ErrorKind::kInvalidGraph, "there are {} keys, but {} values", keys.size(), values.size());
  }
  if (keys.type() != inputs[0].type) {
    fail(ErrorKind::kInvalidGraph, "the keys are of type {}, but the input is of type {}",
         name_of(keys.type()), name_of(inputs[0].type));
  }
  outputs[0] = {.type = values.type(), .dims = inputs[0].dims};
}

Kernel prepare_label_encoder(const Node& node) {
  if (node.opset >= kKeysAndValuesSince) return encoder(node, keys_of(node), values_of(node));
  const Tensor classes = required_table(node, {"classes_strings"});
  Tensor numbers(ElementType::kInt64, classes.shape());
  std::iota(numbers.values<int64_t>().begin(), numbers.values<int64_t>().end(), 0);
  return two_way_encoder(node, classes, numbers);
}

void infer_extractor(const Node& /*node*/, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Fact& input = inputs[0];
  require_least_rank(input, 1, "the input");
  require_type(inputs[1], TypeSet(ElementType::kInt64), "the indices");
  outputs[0].type = input.type;
  if (!input.dims) return;
  Dims& dims = outputs[0].dims.emplace(input.rank() == 1 ? Dims{1, 1} : *input.dims);
  dims.back() = inputs[1].dims ? product(*inputs[1].dims) : Dim();
}

void run_extractor(const Node& /*node*/, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const int64_t features = inputs[0].shape().back();
  const std::span<const int64_t> indices = inputs[1].values<int64_t>();
  for (const int64_t index : indices) {
    if (index < 0 || index >= features) {
      fail(ErrorKind::kInvalidArgument, "index {} is out of range for an axis of size {}", index,
           features);
    }
  }
  std::vector<int64_t> positions;
  positions.reserve(outputs[0].size());
  for (int64_t start = 0; start < inputs[0].size(); start += features) {
    for (const int64_t index : indices) positions.push_back(start + index);
  }
  take_into(inputs[0], positions, {}, outputs[0]);
}

void infer_feature_vectorizer(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const std::span<const int64_t> widths = list_of<int64_t>(node, "inputdimensions");
  require_length("inputdimensions", std::ssize(widths), std::ssize(inputs));
  Dim rows;
  Dim columns = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    require_type(inputs[i], kFeatureTypes, "an input");
    if (widths[i] < 0) fail(ErrorKind::kInvalidGraph, "'inputdimensions' has a negative size");
    rows = merge_dims(rows, samples_of(inputs[i]).rows, "the rows of the inputs");
    columns = columns + widths[i];
  }
  outputs[0] = {.type = ElementType::kFloat32, .dims = Dims{rows, columns}};
}

/// An input is cut, or padded with zeros, to its given width.
void run_feature_vectorizer(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const std::span<const int64_t> widths = list_of<int64_t>(node, "inputdimensions");
  const std::span<float> result = outputs[0].values<float>();
  std::ranges::fill(result, 0.0F);
  int64_t start = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const SampleRows samples(inputs[i]);
    for (int64_t row = 0; row < samples.count(); ++row) {
      std::copy_n(samples[row].begin(), std::min(widths[i], samples.features()),
                  result.begin() + row * outputs[0].shape()[1] + start);
    }
    start += widths[i];
  }
}

}  // namespace

std::span<const Operator> ml_feature_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "Scaler",
       .domain = kMlDomain,
       .attributes = {{"offset", AttributeType::kFloatList}, {"scale", AttributeType::kFloatList}},
       .types = kFeatureTypes,
       .infer = infer_scaler,
       .reference = run_scaler,
       .flops = per_output_element<2>},
      {.name = "Normalizer",
       .domain = kMlDomain,
       .attributes = {{"norm", "MAX"}},
       .types = kFeatureTypes,
       .infer = infer_normalizer,
       .reference = run_normalizer,
       .flops = per_output_element<2>},
      {.name = "Binarizer",
       .domain = kMlDomain,
       .attributes = {{"threshold", 0.0F}},
       .types = kFeatureTypes,
       .infer = same_as_input,
       .reference = run_binarizer,
       .flops = per_output_element<>},
      {.name = "Imputer",
       .domain = kMlDomain,
       .attributes = {{"imputed_value_floats", AttributeType::kFloatList},
                      {"imputed_value_int64s", AttributeType::kIntList},
                      {"replaced_value_float", 0.0F},
                      {"replaced_value_int64", 0}},
       .types = kFeatureTypes,
       .infer = infer_imputer,
       .reference = run_imputer,
       .flops = per_output_element<>},
      {.name = "OneHotEncoder",
       .domain = kMlDomain,
       .attributes = {{"cats_int64s", AttributeType::kIntList},
                      {"cats_strings", AttributeType::kStringList},
                      {"zeros", 1}},
       .types = kFeaturesOrStrings,
       .infer = infer_one_hot,
       .prepare = prepare_one_hot},
      {.name = "LabelEncoder",
       .domain = kMlDomain,
       .revisions = {2, 4},
       .attributes = {AttributeSchema("classes_strings", AttributeType::kStringList).before(2),
                      {"default_int64", -1},
                      {"default_string", "_Unused"},
                      AttributeSchema("default_float", -0.0F).since(2),
                      AttributeSchema("keys_floats", AttributeType::kFloatList).since(2),
                      AttributeSchema("keys_int64s", AttributeType::kIntList).since(2),
                      AttributeSchema("keys_strings", AttributeType::kStringList).since(2),
                      AttributeSchema("values_floats", AttributeType::kFloatList).since(2),
                      AttributeSchema("values_int64s", AttributeType::kIntList).since(2),
                      AttributeSchema("values_strings", AttributeType::kStringList).since(2),
                      AttributeSchema("default_tensor", AttributeType::kTensor).since(4),
                      AttributeSchema("keys_tensor", AttributeType::kTensor).since(4),
                      AttributeSchema("values_tensor", AttributeType::kTensor).since(4)},
       .types = kFeaturesOrStrings | TypeSet(ElementType::kInt16),
       .infer = infer_label_encoder,
       .prepare = prepare_label_encoder},
      {.name = "CategoryMapper",
       .domain = kMlDomain,
       .attributes = {{"cats_int64s", AttributeType::kIntList},
                      {"cats_strings", AttributeType::kStringList},
                      {"default_int64", -1},
                      {"default_string", "_Unused"}},
       .types = kFeaturesOrStrings,
       .infer = infer_category_mapper,
       .prepare = prepare_category_mapper},
      {.name = "ArrayFeatureExtractor",
       .domain = kMlDomain,
       .inputs = {2, 2},
       .types = kFeaturesOrStrings,
       .infer = infer_extractor,
       .reference = run_extractor},
      {.name = "FeatureVectorizer",
       .domain = kMlDomain,
       .inputs = {1, Arity::kAny},
       .attributes = {{"inputdimensions", AttributeType::kIntList}},
       .types = kFeatureTypes,
       .infer = infer_feature_vectorizer,
       .reference = run_feature_vectorizer},
  };
  return kOperators;
}

}  // namespace pellucid
