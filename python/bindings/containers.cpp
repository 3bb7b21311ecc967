#include "bindings/containers.h"

#include <utility>

#include "bindings/arrays.h"
#include "core/fail.h"
#include "core/tensor/containers.h"
#include "core/tensor/element_types.h"

namespace pellucid::python {
namespace {

namespace nb = nanobind;

[[noreturn]] void fail_on(nb::handle value, const ValueInfo& declared, std::string_view expected) {
  fail(ErrorKind::kInvalidArgument, "expected a {} for {}, got {}", expected, type_string(declared),
       nb::inst_name(value).c_str());
}

Tensor to_sequence(nb::handle value, const ValueInfo& declared, std::vector<nb::object>& kept) {
  if (!nb::isinstance<nb::list>(value) && !nb::isinstance<nb::tuple>(value))
    fail_on(value, declared, "list");
  std::vector<Tensor> items;
  for (const nb::handle item : value)
    items.push_back(from_python(item, declared.content.at(0), kept));
  return Tensor::sequence(std::move(items));
}

Tensor to_map(nb::handle value, const ValueInfo& declared, std::vector<nb::object>& kept) {
  if (!nb::isinstance<nb::dict>(value)) fail_on(value, declared, "dict");
  const auto entries = nb::borrow<nb::dict>(value);
  Tensor keys = from_python(entries.keys(), declared.content.at(0), kept);
  return Tensor::map(std::move(keys), from_python(entries.values(), declared.content.at(1), kept));
}

nb::object as_list(const Tensor& tensor) {
  return to_array(tensor.reshaped({tensor.size()})).attr("tolist")();
}

nb::object to_dict(const Tensor& keys, const Tensor& values) {
  const nb::object listed_keys = as_list(keys);
  const nb::object listed_values = as_list(values);
  nb::dict entries;
  for (int64_t i = 0; i < keys.size(); ++i) entries[listed_keys[i]] = listed_values[i];
  return entries;
}

/// Each starts as a copy of one dict with the keys, which is faster than inserting them.
template <typename T>
nb::object to_dicts(const Tensor& keys, std::span<const T> values) {
  std::vector<nb::object> converted;
  nb::dict pattern;
  const nb::object listed = as_list(keys);
  for (const nb::handle key : listed) {
    pattern[key] = nb::none();
    converted.push_back(nb::borrow(key));
  }
  nb::list dicts;
  for (auto value = values.begin(); value != values.end();) {
    const nb::object entries = nb::steal(PyDict_Copy(pattern.ptr()));
    if (!entries.is_valid()) throw nb::python_error();
    for (const nb::object& key : converted) {
      const nb::float_ number(static_cast<double>(*value++));
      if (PyDict_SetItem(entries.ptr(), key.ptr(), number.ptr()) < 0) throw nb::python_error();
    }
    dicts.append(entries);
  }
  return dicts;
}

}  // namespace

Tensor from_python(nb::handle value, const ValueInfo& declared, std::vector<nb::object>& kept) {
  switch (declared.type) {
    case ElementType::kSequence:
      return to_sequence(value, declared, kept);
    case ElementType::kMap:
      return to_map(value, declared, kept);
    case ElementType::kOptional:
      return Tensor::optional(value.is_none() ? Tensor()
                                              : from_python(value, declared.content.at(0), kept));
    default:
      kept.push_back(
          to_dense_array(value, is_untyped(value) ? declared.type : ElementType::kUndefined));
      return view_of(kept.back());
  }
}

ValueInfo kind_of(nb::handle value) {
  if (nb::isinstance<nb::dict>(value)) return {.type = ElementType::kMap, .content = {{}, {}}};
  if (!nb::isinstance<nb::list>(value) && !nb::isinstance<nb::tuple>(value)) return {};
  if (nb::len(value) == 0) return {.type = ElementType::kSequence, .content = {{}}};
  const nb::object first = value[0];
  if (!nb::isinstance<nb::dict>(first) && !nb::hasattr(first, "__array__")) return {};
  return {.type = ElementType::kSequence, .content = {kind_of(first)}};
}

nb::object to_python(Tensor value) {
  if (!kContainers.contains(value.type())) return to_array(std::move(value));
  if (const MapTable* table = map_table_in(value)) {
    const auto& [keys, values] = *table;
    if (values.type() == ElementType::kFloat32) return to_dicts(keys, values.values<float>());
    if (values.type() == ElementType::kFloat64) return to_dicts(keys, values.values<double>());
  }
  const std::span<const Tensor> items = value.items();
  if (value.type() == ElementType::kOptional)
    return items.empty() ? nb::none() : to_python(items[0]);
  if (value.type() == ElementType::kMap) return to_dict(items[0], items[1]);
  nb::list list;
  for (const Tensor& item : items) list.append(to_python(item));
  return list;
}

std::string type_string(const ValueInfo& info) {
  const std::string_view name = onnx_name_of(info.type);
  if (!kContainers.contains(info.type)) return fmt::format("tensor({})", name);
  if (info.content.empty()) return fmt::format("{}()", name);
  if (info.type != ElementType::kMap)
    return fmt::format("{}({})", name, type_string(info.content[0]));
  return fmt::format("map({},{})", onnx_name_of(info.content[0].type),
                     type_string(info.content.at(1)));
}

}  // namespace pellucid::python
