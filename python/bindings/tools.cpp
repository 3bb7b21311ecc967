#include "bindings/tools.h"

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/containers.h"
#include "bindings/engine_call.h"
#include "bindings/errors.h"
#include "core/fail.h"
#include "formats/onnx/reader.h"
#include "profile/trace_scanner.h"
#include "tools/diff/html_diff.h"
#include "tools/doctor/diagnosis.h"
#include "tools/doctor/doctor_report.h"
#include "tools/profile/html_profile.h"
#include "tools/profile/profile_generation.h"
#include "tools/profile/profile_model.h"
#include "tools/profile/profile_report.h"
#include "tools/profile/saved_profile.h"
#include "tools/show/text_plot.h"

namespace pellucid::python {
namespace {

namespace nb = nanobind;

std::string path_of(const nb::bytes& path) {
  std::string text(path.c_str(), path.size());
  if (text.find('\0') != std::string::npos) throw nb::value_error("a path holds a null byte");
  return text;
}

std::span<const std::byte> span_of(const nb::bytes& content) {
  return {static_cast<const std::byte*>(content.data()), content.size()};
}

/// A request and the Python objects that it points into.
struct Subject {
  ModelRequest request;
  std::vector<nb::object> kept;

  Subject(const nb::bytes& path, const std::optional<nb::bytes>& content,
          const SessionOptions& options, const nb::dict& feeds)
      : request{.path = path_of(path), .options = options} {
    // Looking at a model leaves no file behind.
    request.options.enable_profiling = false;
    request.options.optimized_model_path.clear();
    if (content) {
      kept.push_back(*content);
      request.content = span_of(*content);
    }
    for (const auto [key, value] : feeds) {
      std::string name;
      if (!nb::try_cast(key, name)) throw nb::type_error("the names of inputs must be str");
      try {
        request.inputs.tensors.emplace(name, value.is_none()
                                                 ? Tensor::optional({})
                                                 : from_python(value, kind_of(value), kept));
      } catch (const Error& error) {
        rethrow_in(fmt::format("input '{}'", name), error);
      }
    }
  }
};

/// Ctrl-C still stops any run that `work` makes.
template <typename Work>
auto without_gil(const Work& work) {
  const EngineCall call;
  return work();
}

nb::tuple reports_of(const Profile& profile) {
  const ProfileView view;
  return nb::make_tuple(to_text(profile_text(profile, view, {})),
                        to_text(profile_json(profile, view.module_depth)),
                        to_text(html_profile(profile, profile_findings(profile))));
}

nb::tuple reports_of(const GenerationProfile& profile) {
  const ProfileView view;
  return nb::make_tuple(to_text(profile_text(profile, view, {})),
                        to_text(profile_json(profile, view.module_depth)),
                        to_text(html_profile(profile)));
}

nb::tuple profile_subject(const Subject& subject, std::optional<int> runs,
                          std::optional<int> prompt, std::optional<int> steps) {
  if (const auto length = generation_length(prompt, steps)) {
    return reports_of(
        without_gil([&] { return profile_generation(subject.request, *length, {.runs = runs}); }));
  }
  return reports_of(without_gil([&] { return profile_model(subject.request, {.runs = runs}); }));
}

nb::tuple profile_trace(const nb::bytes& path) {
  const std::string name = path_of(path);
  return reports_of(without_gil([&] { return read_traces({name}); }));
}

nb::tuple examine(const Subject& subject, std::optional<int> prompt, std::optional<int> steps) {
  if (const auto length = generation_length(prompt, steps)) {
    const GenerationExamination examination =
        without_gil([&] { return examine_generation(subject.request, *length); });
    return nb::make_tuple(to_text(doctor_text(examination, {})), to_text(doctor_json(examination)));
  }
  const Examination examination = without_gil([&] { return examine_model(subject.request); });
  const std::vector<Finding> findings = diagnose(examination);
  return nb::make_tuple(to_text(doctor_text(examination, findings, {})),
                        to_text(doctor_json(examination, findings)));
}

nb::tuple trace_events(const nb::bytes& path) {
  TraceScanner scanner(path_of(path));
  const std::string events = without_gil([&] {
    std::string list = "[";
    while (const TraceEvent* event = scanner.next()) {
      list.append(list.size() > 1 ? "," : "").append(event->json);
    }
    return list + ']';
  });
  return nb::make_tuple(nb::bytes(events.data(), events.size()), scanner.repairs().skipped,
                        scanner.repairs().cut_short);
}

nb::str plot(const nb::bytes& path, const std::optional<nb::bytes>& content, bool indent,
             bool subgraphs, bool functions, bool links, int level,
             std::optional<std::vector<std::string>> attributes, const nb::callable& name_subgraph,
             const nb::callable& note_chain) {
  const Model model = content ? read_onnx(span_of(*content)) : read_onnx_file(path_of(path));
  return to_text(text_plot(
      model,
      {.indent = indent,
       .subgraphs = subgraphs,
       .functions = functions,
       .links = links,
       .level = level,
       .familiar_attributes = std::move(attributes),
       .name_subgraph = [&] { return nb::cast<std::string>(name_subgraph()); },
       .note_chain = [&](const Node& node) { note_chain(to_text(printable(node.op_type))); }}));
}

nb::str diff_as_html(const std::string& first, const std::string& second, const std::string& title,
                     const std::string& element_id, bool whole_page) {
  return to_text(html_diff(first, second,
                           {.title = title, .element_id = element_id, .whole_page = whole_page}));
}

}  // namespace

void bind_tools(nb::module_& module) {
  nb::module_ tools = module.def_submodule("tools");
  nb::class_<Subject>(tools, "Subject")
      .def(nb::init<const nb::bytes&, const std::optional<nb::bytes>&, const SessionOptions&,
                    const nb::dict&>(),
           nb::arg("path"), nb::arg("content").none(), nb::arg("options"), nb::arg("feeds"));
  tools.def("profile_model", &profile_subject, nb::arg("subject"), nb::arg("runs").none(),
            nb::arg("prompt").none(), nb::arg("generate").none());
  tools.def("profile_trace", &profile_trace);
  tools.def("looks_like_trace",
            [](const nb::bytes& path) { return looks_like_trace(path_of(path)); });
  tools.def("examine", &examine, nb::arg("subject"), nb::arg("prompt").none(),
            nb::arg("generate").none());
  tools.def("trace_events", &trace_events);
  tools.def("text_plot", &plot, nb::arg("path"), nb::arg("content").none(), nb::arg("indent"),
            nb::arg("subgraphs"), nb::arg("functions"), nb::arg("links"), nb::arg("level"),
            nb::arg("attributes").none(), nb::arg("name_subgraph"), nb::arg("note_chain"));
  tools.def("text_diff", [](const std::string& first, const std::string& second) {
    return to_text(text_diff(first, second));
  });
  tools.def("html_diff", &diff_as_html);
}

}  // namespace pellucid::python
