// The operators of ai.onnx.ml between maps and tensors.

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "core/tensor/containers.h"
#include "ops/ml/scores.h"
#include "ops/ml/tables.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"
#include "ops/text/number_text.h"

namespace pellucid {
namespace {

void infer_zip_map(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  merge_dims(samples_of(inputs[0]).features, class_labels(node).size(),
             "the numbers of columns and of labels");
  outputs[0] = Fact::container(ElementType::kSequence,
                               Fact::container(ElementType::kMap, {.type = inputs[0].type}));
}

void run_zip_map(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  // The maps outlive both the node and the input.
  outputs[0] = sequence_of_maps({class_labels(node).clone(), inputs[0].clone()});
}

void require_keys(const Tensor& map, ElementType type) {
  if (map.items()[0].type() != type) {
    fail(ErrorKind::kInvalidArgument, "the map's keys must be of type {}, but are of type {}",
         name_of(type), name_of(map.items()[0].type()));
  }
}

Tensor vocabulary_of(const Node& node) {
  return required_table(node, {"string_vocabulary", "int64_vocabulary"});
}

void infer_dict_vectorizer(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Fact& map = inputs[0];
  outputs[0].dims = Dims{1, vocabulary_of(node).size()};
  if (map.value) {
    outputs[0].type = map.value->items()[1].type();
  } else if (map.item != nullptr) {
    outputs[0].type = map.item->type;
  }
  if (kContainers.contains(outputs[0].type)) require_type(outputs[0], kTensorTypes, "the values");
}

void run_dict_vectorizer(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const Tensor vocabulary = vocabulary_of(node);
  require_keys(inputs[0], vocabulary.type());
  const Tensor& keys = inputs[0].items()[0];
  const Tensor& values = inputs[0].items()[1];
  outputs[0] = Tensor(values.type(), {1, vocabulary.size()});
  take_into(values, KeyIndex(keys).positions(vocabulary), zero_of(values.type()), outputs[0]);
}

bool is_sparse(const Node& node) { return choice_of(node, "map_form", {"DENSE", "SPARSE"}) == 1; }

ElementType cast_type(const Node& node) {
  constexpr std::array kTypes{ElementType::kFloat32, ElementType::kString, ElementType::kInt64};
  return kTypes[choice_of(node, "cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"})];
}

Tensor cast(const Tensor& values, ElementType type) {
  if (values.type() == type) return values;
  if (values.type() == ElementType::kString) return convert(parse_numbers(values, type), type);
  if (type != ElementType::kString) return convert(values, type);
  Tensor strings(type, values.shape());
  print_numbers(values, strings);
  return strings;
}

void infer_cast_map(const Node& node, Inputs<Fact> /*inputs*/, std::span<Fact> outputs) {
  const Dim length = is_sparse(node) ? attribute<int64_t>(node, "max_map") : Dim();
  outputs[0] = {.type = cast_type(node), .dims = Dims{1, length}};
}

void run_cast_map(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  require_keys(inputs[0], ElementType::kInt64);
  const Tensor& keys = inputs[0].items()[0];
  const Tensor values = cast(inputs[0].items()[1], cast_type(node));
  std::vector<int64_t> wanted = to_integers(keys);
  std::ranges::sort(wanted);
  const int64_t length = is_sparse(node) ? attribute<int64_t>(node, "max_map") : keys.size();
  outputs[0] = Tensor(values.type(), {1, length});
  if (is_sparse(node)) {
    for (const int64_t key : wanted) {
      if (key < 0 || key >= length) {
        fail(ErrorKind::kInvalidArgument, "key {} is out of range for 'max_map' {}", key, length);
      }
    }
    wanted.resize(length);
    for (int64_t key = 0; key < length; ++key) wanted[key] = key;
  }
  take_into(values, KeyIndex(keys).positions(Tensor::of({length}, wanted)), zero_of(values.type()),
            outputs[0]);
}

}  // namespace

std::span<const Operator> ml_map_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "ZipMap",
       .domain = kMlDomain,
       .attributes = {{"classlabels_int64s", AttributeType::kIntList},
                      {"classlabels_strings", AttributeType::kStringList}},
       .types = kFloats,  // skl2onnx passes doubles too, beyond the specification.
       .infer = infer_zip_map,
       .reference = run_zip_map,
       .makes_outputs = true},
      {.name = "DictVectorizer",
       .domain = kMlDomain,
       .attributes = {{"int64_vocabulary", AttributeType::kIntList},
                      {"string_vocabulary", AttributeType::kStringList}},
       .types = TypeSet(ElementType::kMap),
       .infer = infer_dict_vectorizer,
       .reference = run_dict_vectorizer,
       .makes_outputs = true},
      {.name = "CastMap",
       .domain = kMlDomain,
       .attributes = {{"cast_to", "TO_FLOAT"}, {"map_form", "DENSE"}, {"max_map", 1}},
       .types = TypeSet(ElementType::kMap),
       .infer = infer_cast_map,
       .reference = run_cast_map,
       .makes_outputs = true},
  };
  return kOperators;
}

}  // namespace pellucid
