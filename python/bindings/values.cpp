#include "bindings/values.h"

#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/arrays.h"
#include "bindings/containers.h"
#include "bindings/dlpack.h"
#include "bindings/engine_call.h"
#include "bindings/errors.h"
#include "gpu/device/device.h"
#include "gpu/device/devices.h"
#include "session/engine.h"
#include "session/io_binding.h"

namespace pellucid::python {
namespace {

namespace nb = nanobind;

/// `function`, but raising RuntimeError for the caller's mistakes, as onnxruntime's values and
/// bindings do.
template <typename Result, typename... Args>
auto checked(Result (*function)(Args...)) {
  return [function](Args... args) -> Result {
    try {
      return function(std::forward<Args>(args)...);
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::kRuntime) throw;
      PyErr_SetObject(PyExc_RuntimeError, to_text(error.what()).ptr());
      throw nb::python_error();
    }
  };
}

/// Does `work` without the GIL if it may have to wait for a device.
template <typename Work>
auto on_device(bool is_on_device, const Work& work) {
  std::optional<EngineCall> call;
  if (is_on_device) call.emplace();
  return work();
}

Location location_named(const std::string& device_type, int64_t device_id) {
  return on_device(device_type != "cpu", [&] { return find_location(device_type, device_id); });
}

Value container_holding(nb::handle content) {
  if (content.is_none()) return Value(Tensor::optional({}));
  std::vector<nb::object> arrays;
  return Value(from_python(content, kind_of(content), arrays).clone());
}

Value zeros(int64_t element_type, const Shape& shape, Location location) {
  const ElementType type = tensor_type_numbered(element_type);
  return on_device(location.has_value(), [&] { return Value::zeros(type, shape, location); });
}

Value borrowed(int64_t element_type, const Shape& shape, uintptr_t address, Location location) {
  const ElementType type = tensor_type_numbered(element_type);
  // NOLINTNEXTLINE(*-no-int-to-ptr): that is how Python holds an address.
  void* data = reinterpret_cast<void*>(address);
  return on_device(location.has_value(),
                   [&] { return Value::borrow(type, shape, data, location); });
}

Value moved(const Value& value, Location location) {
  return on_device(location != value.location(), [&] { return value.to(location); });
}

nb::object copied(const Value& value) {
  return python::to_python([&] {
    const EngineCall call;
    return value.copy_to_host();
  }());
}

nb::object as_numpy(const Value& value) {
  if (value.location()) return copied(value);
  nb::object array = to_array(value.tensor());
  if (value.is_read_only()) array.attr("setflags")(false);
  return array;
}

void update(Value& value, const Value& source) {
  // The GIL keeps other threads from strings that are being replaced.
  std::optional<EngineCall> call;
  if (value.tensor().type() != ElementType::kString) call.emplace();
  value.update(source);
}

void bind_value(nb::module_& module) {
  const auto location = nb::arg("location").none();
  nb::class_<Value>(module, "Value")
      .def_static("sharing", checked(&share_array))
      .def_static("holding", &container_holding, nb::arg("content").none())
      .def_static("behind", &value_behind)
      .def_static("zeros", checked(&zeros), nb::arg("element_type"), nb::arg("shape"), location)
      .def_static("borrow", checked(&borrowed), nb::arg("element_type"), nb::arg("shape"),
                  nb::arg("address"), location)
      .def("has_value", &Value::has_value)
      .def("is_tensor", &Value::is_tensor)
      .def("is_tensor_sequence", &Value::is_tensor_sequence)
      .def("holds_strings",
           [](const Value& value) { return value.content().type() == ElementType::kString; })
      .def("location", &Value::location)
      .def("description", &Value::description)
      .def("shape", checked(+[](const Value& value) { return value.tensor().shape(); }))
      .def("element_type",
           checked(+[](const Value& value) { return static_cast<int>(value.tensor().type()); }))
      .def("type_string", checked(+[](const Value& value) {
             return type_string({.type = value.tensor().type()});
           }))
      .def("address", checked(+[](const Value& value) {
             return reinterpret_cast<uintptr_t>(value.tensor().data());
           }))
      .def("byte_size", checked(+[](const Value& value) { return value.tensor().byte_size(); }))
      .def("reinterpreted", checked(+[](const Value& value, int64_t element_type) {
             return value.reinterpreted(tensor_type_numbered(element_type));
           }))
      .def("to", checked(&moved), location)
      .def("update", checked(&update))
      .def("numpy", checked(&as_numpy))
      .def("copy_to_python", &copied)
      .def("to_dlpack", checked(&to_dlpack));
}

// The next two work on a copy, since other threads may bind anew while the GIL is released.

void run_bound(IoBinding& binding, const Engine& engine, const StopFlag* stop) {
  const IoBinding copy = binding;
  binding.keep([&] {
    const EngineCall call(stop);
    return copy.compute(engine);
  }());
}

void synchronize_bound(const IoBinding& binding) {
  const IoBinding copy = binding;  // NOLINT(*-unnecessary-copy-initialization)
  const EngineCall call;
  copy.synchronize_devices();
}

void bind_io_binding(nb::module_& module) {
  nb::class_<IoBinding>(module, "IoBinding")
      .def(nb::init<const Engine&>())
      .def("bind_input", checked(+[](IoBinding& binding, const std::string& name,
                                     const Value& value) { binding.bind_input(name, value); }))
      .def("bind_target", checked(+[](IoBinding& binding, const std::string& name,
                                      const Value& target) { binding.bind_output(name, target); }))
      .def("bind_output", nb::overload_cast<const std::string&, Location>(&IoBinding::bind_output),
           nb::arg("name"), nb::arg("location").none())
      .def("clear_inputs", &IoBinding::clear_inputs)
      .def("clear_outputs", &IoBinding::clear_outputs)
      .def("synchronize", &synchronize_bound)
      .def("run", &run_bound, nb::arg("engine"), nb::arg("stop").none())
      .def("outputs", checked(+[](const IoBinding& binding) { return binding.outputs(); }));
}

}  // namespace

std::optional<Value> value_behind(nb::handle object) {
  if (is_array(object)) return std::nullopt;
  const nb::object own = nb::getattr(object, "_native_value", nb::none());
  if (nb::isinstance<Value>(own)) return nb::cast<const Value&>(own);
  return from_dlpack(object);
}

void bind_values(nb::module_& module) {
  bind_value(module);
  bind_io_binding(module);
  module.def("find_location", checked(&location_named));
  module.def("has_cuda_device", [] {
    const EngineCall call;
    return gpu::has_cuda_device();
  });
  module.def("cuda_device_name", [](int device_id) {
    const EngineCall call;
    return gpu::cuda_device(device_id).name();
  });
  module.def("wait_for_device", [](int device_id) {
    const EngineCall call;
    synchronize(device_id);
  });
}

}  // namespace pellucid::python
