#include "bindings/additions.h"

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "c_api/custom/domains.h"
#include "session/value.h"

namespace pellucid::python {
namespace {

namespace nb = nanobind;

void register_libraries(c_api::OrtSessionOptions& options, const std::vector<nb::bytes>& paths) {
  for (const nb::bytes& path : paths) c_api::register_library(options, {path.c_str(), path.size()});
}

/// It refers to the bytes of `files`.
Additions make_additions(const std::map<std::string, std::pair<Value, bool>>& initializers,
                         const std::map<std::string, nb::bytes>& files,
                         const std::vector<nb::bytes>& libraries, ConfigEntries entries,
                         int threads) {
  c_api::OrtSessionOptions options{.entries = std::move(entries)};
  for (const auto& [name, given] : initializers) {
    options.supplements.initializers[name] = {given.first.to(kHost).tensor(), given.second};
  }
  for (const auto& [name, bytes] : files)
    options.supplements.files[name] = {bytes.c_str(), bytes.size()};
  register_libraries(options, libraries);
  return c_api::additions_of(options, {}, threads);
}

}  // namespace

void bind_additions(nb::module_& module) {
  nb::class_<Additions>(module, "Additions")
      .def(nb::init<>())
      .def_static("of", &make_additions, nb::keep_alive<0, 2>());
  module.def("check_custom_ops_library", [](const nb::bytes& path) {
    c_api::OrtSessionOptions options;
    register_libraries(options, {path});
  });
}

}  // namespace pellucid::python
