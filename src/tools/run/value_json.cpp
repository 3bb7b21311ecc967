#include "tools/run/value_json.h"

#include <ranges>

#include "core/json_writer.h"
#include "core/numeric/convert.h"
#include "core/tensor/element_types.h"
#include "tools/run/outputs.h"

namespace pellucid {
namespace {

/// `tensor` is widened.
void write_element(JsonWriter& json, const Tensor& tensor, int64_t position) {
  if (tensor.type() == ElementType::kString) {
    return json.value(tensor.values<std::string>()[position]);
  }
  visit_type(kNumbers + kBools, tensor.type(),
             [&]<typename T>(T) { json.value(tensor.values<T>()[position]); });
}

void write_axis(JsonWriter& json, const Tensor& tensor, int axis, int64_t& position) {
  if (axis == tensor.rank()) return write_element(json, tensor, position++);
  json.array(std::views::iota(int64_t{0}, tensor.size() == 0 ? 0 : tensor.shape()[axis]),
             [&](int64_t /*index*/) { write_axis(json, tensor, axis + 1, position); });
}

void write_map(JsonWriter& json, const Tensor& keys, const Tensor& values) {
  const bool has_names = keys.type() == ElementType::kString;
  const std::vector<int64_t> numbers = has_names ? std::vector<int64_t>() : to_integers(keys);
  json.object([&] {
    for (int64_t i = 0; i < keys.size(); ++i) {
      json.key(has_names ? keys.values<std::string>()[i] : std::to_string(numbers[i]));
      write_element(json, values, i);
    }
  });
}

void write_value(JsonWriter& json, const Tensor& value) {
  if (value.type() == ElementType::kSequence) {
    json.array(value.items(), [&](const Tensor& item) { write_value(json, item); });
  } else if (value.type() == ElementType::kOptional) {
    value.items().empty() ? json.null() : write_value(json, value.items()[0]);
  } else if (value.type() == ElementType::kMap) {
    write_map(json, value.items()[0], widened(value.items()[1]));
  } else {
    int64_t position = 0;
    write_axis(json, widened(value), 0, position);
  }
}

}  // namespace

std::string value_json(const Tensor& value) {
  std::string text;
  JsonWriter json(text, 1);
  write_value(json, value);
  return text + '\n';
}

}  // namespace pellucid
