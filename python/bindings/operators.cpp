#include "bindings/operators.h"

#include <string>
#include <variant>
#include <vector>

#include <fmt/core.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "ops/schema/registry.h"

namespace pellucid::python {
namespace {

namespace nb = nanobind;

std::string full_name(const Operator& op) {
  return fmt::format("{}{}{}", op.domain, op.domain.empty() ? "" : ".", op.name);
}

/// For each operator: its family, its name and its first opset.
nb::list operator_families() {
  nb::list rows;
  for (const auto& [heading, operators] : all_families()) {
    for (const Operator& op : operators()) {
      rows.append(nb::make_tuple(heading, full_name(op), op.since));
    }
  }
  return rows;
}

template <typename... Ts>
nb::object to_python(const AttributeValue* value) {
  nb::object result = nb::none();
  const auto take = [&](const auto* typed) {
    if (typed != nullptr) result = nb::cast(*typed);
  };
  (take(std::get_if<Ts>(value)), ...);
  return result;
}

/// For each attribute that the operator has in `opset`: its type and its default.
nb::dict attributes_in(const Operator& op, int opset) {
  nb::dict attributes;
  for (const AttributeSchema& schema : op.attributes) {
    if (!schema.exists_in(opset)) continue;
    attributes[nb::cast(schema.name)] = nb::make_tuple(
        static_cast<int>(schema.type),
        to_python<int64_t, float, std::string, std::vector<int64_t>, std::vector<std::string>>(
            schema.fallback ? &*schema.fallback : nullptr));
  }
  return attributes;
}

nb::dict operator_schemas() {
  nb::dict schemas;
  for (const Operator& op : all_operators()) {
    nb::dict versions;
    versions[nb::cast(op.since)] = attributes_in(op, op.since);
    for (const int opset : op.revisions) versions[nb::cast(opset)] = attributes_in(op, opset);
    schemas[nb::cast(full_name(op))] =
        nb::make_tuple(nb::make_tuple(op.inputs.least, op.inputs.most),
                       nb::make_tuple(op.outputs.least, op.outputs.most), versions);
  }
  return schemas;
}

}  // namespace

void bind_operators(nb::module_& module) {
  module.def("operator_families", &operator_families);
  module.def("operator_schemas", &operator_schemas);
}

}  // namespace pellucid::python
