// pellucid._native, whose signatures are in _native.pyi.

#include <algorithm>
#include <limits>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include "bindings/additions.h"
#include "bindings/arrays.h"
#include "bindings/background.h"
#include "bindings/containers.h"
#include "bindings/engine_call.h"
#include "bindings/errors.h"
#include "bindings/operators.h"
#include "bindings/optimizer.h"
#include "bindings/tools.h"
#include "bindings/values.h"
#include "core/fail.h"
#include "cpu/cpu_backend.h"
#include "formats/onnx/encoder.h"
#include "formats/onnx/reader.h"
#include "graph/fix_dimensions.h"
#include "graph/outline_functions.h"
#include "ops/math/random_seed.h"
#include "profile/profiler.h"
#include "session/additions.h"
#include "session/configuration.h"
#include "session/engine.h"
#include "session/invocation.h"

namespace pellucid::python {
namespace {

namespace nb = nanobind;

// Paths cross as bytes, since a file's name need not be UTF-8.
std::string to_path(const nb::bytes& path) {
  std::string text(path.c_str(), path.size());
  if (text.find('\0') != std::string::npos) throw nb::value_error("a path holds a null byte");
  return text;
}

nb::list describe(const std::vector<ValueInfo>& values) {
  nb::list described;
  for (const ValueInfo& value : values) {
    nb::list shape;
    for (const auto& [size, name] : value.shape.value_or(std::vector<Dimension>())) {
      shape.append(size ? nb::cast(*size) : name.empty() ? nb::none() : nb::object(to_text(name)));
    }
    described.append(nb::make_tuple(to_text(value.name), type_string(value), shape));
  }
  return described;
}

nb::dict to_dict(nb::handle mapping) {
  if (nb::isinstance<nb::dict>(mapping)) return nb::borrow<nb::dict>(mapping);
  if (!nb::hasattr(mapping, "keys")) throw nb::type_error("input_feed must map names to arrays");
  nb::dict copy;
  copy.update(mapping);
  return copy;
}

/// A run on views of the caller's arrays. Holding those keeps them safe from other Python threads.
struct BorrowingRun {
  std::vector<nb::object> arrays;
  Invocation invocation;

  BorrowingRun(const Engine& engine, nb::handle mapping) : invocation(engine) {
    const nb::dict items = to_dict(mapping);
    for (const auto [key, object] : items) {
      std::string name;
      if (!nb::try_cast(key, name)) throw nb::type_error("the names of inputs must be str");
      if (object.is_none()) continue;  // As if it were not given.
      try {
        if (const std::optional<Value> value = value_behind(object)) {
          invocation.add_input(name, *value);
        } else {
          invocation.add_input(name, from_python(object, invocation.declaration(name), arrays));
        }
      } catch (const Error& error) {
        rethrow_in(fmt::format("input '{}'", name), error);
      }
    }
  }

  /// Calls `work`, which runs the engine, without the GIL.
  template <typename Work>
  auto results_of(const StopFlag* stop, const Work& work) const {
    try {
      const EngineCall call(stop);
      return work();
    } catch (const Error& error) {
      // onnxruntime sets a missing input apart from other wrong arguments.
      if (invocation.is_complete()) throw;
      throw nb::value_error(to_text(error.what()).c_str());
    }
  }
};

std::vector<std::string> to_names(nb::handle iterable) {
  std::vector<std::string> names;
  if (iterable.is_none() || nb::try_cast(iterable, names)) return names;
  if (nb::isinstance<nb::str>(iterable) || !nb::isinstance<nb::iterable>(iterable) ||
      !nb::try_cast(nb::list(iterable), names)) {
    throw nb::type_error("output_names must be None or a list of str");
  }
  return names;
}

nb::list to_list(std::vector<Tensor> results) {
  nb::list values;
  for (Tensor& result : results) values.append(to_python(std::move(result)));
  return values;
}

nb::list run(const Engine& engine, nb::handle output_names, nb::handle mapping,
             const StopFlag* stop = nullptr) {
  const std::vector<std::string> names = to_names(output_names);
  const BorrowingRun call(engine, mapping);
  return to_list(call.results_of(stop, [&] { return call.invocation.run(names); }));
}

std::vector<Value> run_to(const Engine& engine, nb::handle output_names, nb::handle mapping,
                          const StopFlag* stop, Location location) {
  const std::vector<std::string> names = to_names(output_names);
  const BorrowingRun call(engine, mapping);
  const std::vector<Location> locations(names.empty() ? engine.outputs().size() : names.size(),
                                        location);
  return call.results_of(stop, [&] { return call.invocation.run(names, locations); });
}

nb::list run_reference(const Engine& engine, nb::handle output_names, nb::handle mapping,
                       const StopFlag* stop) {
  if (engine.device() != nullptr) throw nb::value_error("the reference kernels run on the CPU");
  const std::vector<std::string> names = to_names(output_names);
  const BorrowingRun call(engine, mapping);
  return to_list(
      call.results_of(stop, [&] { return engine.run_reference(call.invocation.feeds(), names); }));
}

std::unique_ptr<Engine> from_file(const nb::bytes& path, const SessionOptions& options,
                                  const Additions& additions) {
  const std::string name = to_path(path);
  const EngineCall call;
  return std::make_unique<Engine>(name, options, additions);
}

std::unique_ptr<Engine> from_bytes(const nb::bytes& model, const SessionOptions& options,
                                   const Additions& additions) {
  const std::span bytes(static_cast<const std::byte*>(model.data()), model.size());
  const EngineCall call;
  return std::make_unique<Engine>(bytes, options, additions);
}

/// One message that holds all weights, external ones too.
nb::bytes serialize_source(const Engine& engine) {
  const Model plain = outline_functions(engine.source_model());
  const Rope model = onnx::encode_model(plain).model;
  PyObject* bytes = PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(model.size()));
  if (bytes == nullptr) throw nb::python_error();
  auto result = nb::steal<nb::bytes>(bytes);
  char* end = PyBytes_AsString(bytes);
  model.write([&](std::string_view piece) { end = std::ranges::copy(piece, end).out; });
  return result;
}

nb::tuple describe_model(const Engine& engine) {
  const Model& model = engine.source_structure();
  const nb::dict entries;
  for (const auto& [key, value] : model.metadata) entries[to_text(key)] = to_text(value);
  return nb::make_tuple(to_text(model.producer_name), to_text(model.graph.name),
                        to_text(model.graph.doc), to_text(model.domain), to_text(model.doc),
                        model.version.value_or(std::numeric_limits<int64_t>::max()), entries);
}

nb::tuple optimize_from_file(const nb::bytes& path, const SessionOptions& options) {
  const std::string name = to_path(path);
  return to_tuple([&] {
    const EngineCall call;
    return optimize_file(name, options);
  }());
}

nb::tuple optimize_from_bytes(const nb::bytes& content, const SessionOptions& options) {
  const std::span bytes(static_cast<const std::byte*>(content.data()), content.size());
  return to_tuple([&] {
    const EngineCall call;
    return optimize_model(read_onnx(bytes, options.external_data_folder), options);
  }());
}

/// The arithmetic of one run by the direct method. Unoptimized, every step is one operator.
nb::dict flops_by_operator(const nb::bytes& path, nb::handle mapping) {
  Engine engine(to_path(path), {.optimization = OptimizationLevel::kNone});
  const std::shared_ptr<Profiler> profiler = engine.start_profiling();
  run(engine, nb::none(), mapping);
  std::map<std::string, int64_t> flops;
  for (const auto& [step, timing] : profiler->totals().nodes) {
    flops[step.op_type] += step.flops * timing.calls;
  }
  nb::dict result;
  for (const auto& [op_type, count] : flops) result[to_text(op_type)] = count;
  return result;
}

template <typename Work>
void with_value_errors(const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kInvalidArgument) throw;
    throw nb::value_error(to_text(error.what()).c_str());
  }
}

void bind_options(nb::module_& module) {
  nb::enum_<OptimizationLevel>(module, "OptimizationLevel")
      .value("NONE", OptimizationLevel::kNone)
      .value("BASIC", OptimizationLevel::kBasic)
      .value("EXTENDED", OptimizationLevel::kExtended)
      .value("ALL", OptimizationLevel::kAll);
  nb::class_<SessionOptions>(module, "Options")
      .def(
          "__init__",
          [](SessionOptions* self, OptimizationLevel optimization,
             std::vector<std::string> disabled, const nb::bytes& saved, int threads, bool profiling,
             const nb::bytes& prefix, DimensionSizes by_name, DimensionSizes by_denotation,
             std::string device, bool use_tf32, bool use_cuda_graphs, bool keep_arena) {
            std::construct_at(self,
                              SessionOptions{.optimization = optimization,
                                             .disabled_passes = std::move(disabled),
                                             .optimized_model_path = to_path(saved),
                                             .threads = threads,
                                             .enable_profiling = profiling,
                                             .profile_file_prefix = to_path(prefix),
                                             .dimensions_by_name = std::move(by_name),
                                             .dimensions_by_denotation = std::move(by_denotation),
                                             .device = std::move(device),
                                             .use_tf32 = use_tf32,
                                             .use_cuda_graphs = use_cuda_graphs,
                                             .keep_arena = keep_arena});
          },
          nb::arg("optimization"), nb::arg("disabled_passes"), nb::arg("optimized_model_path"),
          nb::arg("threads"), nb::arg("enable_profiling"), nb::arg("profile_file_prefix"),

          nb::arg("dimensions_by_name"), nb::arg("dimensions_by_denotation"), nb::arg("device"),
          nb::arg("use_tf32"), nb::arg("use_cuda_graphs"), nb::arg("keep_arena"))
      .def("apply_environment",
           [](SessionOptions& self, const nb::bytes& model_path) {
             with_value_errors([&] { apply_environment(to_path(model_path), self); });
           })
      .def("apply_entries",
           [](SessionOptions& self, const std::map<std::string, nb::bytes>& given) {
             ConfigEntries entries;
             for (const auto& [key, value] : given) entries[key] = to_path(value);
             with_value_errors([&] { apply_config_entries(entries, self); });
           });
  nb::class_<StopFlag>(module, "StopFlag")
      .def(nb::init<>())
      .def_prop_rw(
          "is_set", [](const StopFlag& flag) { return flag.is_set.load(); },
          [](StopFlag& flag, bool value) { flag.is_set = value; });
}

void bind_engine(nb::module_& module) {
  nb::class_<Engine>(module, "Engine")
      .def_static("from_file", &from_file)
      .def_static("from_bytes", &from_bytes)
      .def("inputs", [](const Engine& engine) { return describe(engine.inputs()); })
      .def("optional_inputs",
           [](const Engine& engine) { return describe(engine.optional_inputs()); })
      .def("outputs", [](const Engine& engine) { return describe(engine.outputs()); })
      .def("run", &run, nb::arg("output_names").none(), nb::arg("feeds"),
           nb::arg("stop") = nb::none())
      .def("run_to", &run_to, nb::arg("output_names").none(), nb::arg("feeds"),
           nb::arg("stop").none(), nb::arg("location").none())
      .def("run_reference", &run_reference, nb::arg("output_names").none(), nb::arg("feeds"),
           nb::arg("stop") = nb::none())
      .def("call_in_background", &call_in_background)
      .def("apply_run_entries",
           [](const Engine& engine, const ConfigEntries& entries) {
             const EngineCall call;
             apply_run_entries(entries, engine);
           })
      .def("metadata", &describe_model)
      .def("serialize_source", &serialize_source)
      .def("profiling_start_time", &Engine::profiling_start_time)
      .def("start_profiling", &Engine::start_trace)
      .def("end_profiling", [](Engine& engine) {
        const std::string path = engine.end_profiling();
        return nb::bytes(path.data(), path.size());
      });
}

void bind_functions(nb::module_& module) {
  module.def("version", [] { return to_text(version()); });
  module.def("instruction_set", [] { return to_text(cpu_instruction_set()); });
  bind_operators(module);
  module.def("set_seed", &set_default_seed);
  module.def("pass_names", &pass_names);
  module.def("optimize_file", &optimize_from_file);
  module.def("optimize_bytes", &optimize_from_bytes);
  module.def(
      "measure_peak_gflops",
      [](int threads) { return measure_peak_gflops(threads, Arithmetic::kFloat32); },
      nb::call_guard<nb::gil_scoped_release>());
  module.def("flops_by_operator", &flops_by_operator);
}

}  // namespace
}  // namespace pellucid::python

NB_MODULE(_native, module) {
  // A session that is still alive when the interpreter ends is no fault of the user's.
  nanobind::set_leak_warnings(false);
  pellucid::python::import_numpy();
  pellucid::python::translate_errors();
  pellucid::python::EngineCall::guard_forks();
  pellucid::python::end_background_calls_at_exit();
  pellucid::python::bind_options(module);
  pellucid::python::bind_additions(module);
  pellucid::python::bind_engine(module);
  pellucid::python::bind_values(module);
  pellucid::python::bind_functions(module);
  pellucid::python::bind_tools(module);
}
