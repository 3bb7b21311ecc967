#include "bindings/tools.h"

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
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
#include "tools/doctor/doctor_page.h"
#include "tools/doctor/doctor_report.h"
#include "tools/profile/profile_generation.h"
#include "tools/profile/profile_model.h"
#include "tools/profile/profile_report.h"
#include "tools/profile/saved_profile.h"
#include "tools/quantize/quantize_model.h"
#include "tools/quantize/report/html_report.h"
#include "tools/quantize/report/text_report.h"
#include "tools/render/progress_bar.h"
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

/// They borrow from arrays added to `kept`.
Feeds feeds_from(const nb::dict& values, std::vector<nb::object>& kept) {
  Feeds feeds;
  for (const auto [key, value] : values) {
    std::string name;
    if (!nb::try_cast(key, name)) throw nb::type_error("the names of inputs must be str");
    try {
      feeds.emplace(
          name, value.is_none() ? Tensor::optional({}) : from_python(value, kind_of(value), kept));
    } catch (const Error& error) {
      rethrow_in(fmt::format("input '{}'", name), error);
    }
  }
  return feeds;
}

/// A request and the Python objects that it points into.
struct Subject {
  ModelRequest request;
  std::vector<nb::object> kept;

  Subject(const nb::bytes& path, const std::optional<nb::bytes>& content,
          const SessionOptions& options, const nb::dict& feeds, const nb::bytes& data)
      : request{.path = path_of(path), .options = options} {
    // Looking at a model leaves no file behind.
    request.options.enable_profiling = false;
    request.options.optimized_model_path.clear();
    if (content) {
      kept.push_back(*content);
      request.content = span_of(*content);
    }
    request.inputs.data = path_of(data);
    request.inputs.tensors = feeds_from(feeds, kept);
  }
};

/// Ctrl-C still stops any run that `work` makes.
template <typename Work>
auto without_gil(const Work& work) {
  const EngineCall call;
  return work();
}

template <typename AnyProfile>
nb::tuple reports_of(const AnyProfile& profile, const ModelRequest& request) {
  const ProfileView view;
  return nb::make_tuple(to_text(profile_text(profile, view, {})),
                        to_text(profile_json(profile, view.module_depth)),
                        to_text(without_gil([&] { return examined_page(request, profile); })));
}

nb::tuple profile_subject(const Subject& subject, std::optional<int> runs,
                          std::optional<int> prompt, std::optional<int> steps) {
  if (const auto length = generation_length(prompt, steps)) {
    return reports_of(
        without_gil([&] { return profile_generation(subject.request, *length, {.runs = runs}); }),
        subject.request);
  }
  return reports_of(without_gil([&] { return profile_model(subject.request, {.runs = runs}); }),
                    subject.request);
}

nb::tuple profile_trace(const nb::bytes& path) {
  const std::string name = path_of(path);
  return reports_of(without_gil([&] { return read_traces({name}); }), {});
}

nb::tuple examine(const Subject& subject, std::optional<int> prompt, std::optional<int> steps,
                  std::optional<int> budget) {
  if (const auto length = generation_length(prompt, steps)) {
    const GenerationExamination examination =
        without_gil([&] { return examine_generation(subject.request, *length); });
    return nb::make_tuple(to_text(doctor_text(examination, {})), to_text(doctor_json(examination)));
  }
  const Examination examination = without_gil([&] {
    return examine_model(subject.request,
                         Tick{budget.value_or(kUsualBudgetSeconds)} * 1'000'000'000);
  });
  const std::vector<Finding> findings = diagnose(examination);
  return nb::make_tuple(to_text(doctor_text(examination, findings, {})),
                        to_text(doctor_json(examination, findings)));
}

/// Copies, since a metric may change them.
nb::list list_of_copies(const std::vector<Tensor>& values) {
  nb::list list;
  for (const Tensor& value : values) list.append(python::to_python(value.clone()));
  return list;
}

nb::tuple quantize_subject(const Subject& subject, const nb::bytes& output, double max_error,
                           const nb::bytes& folder,
                           const std::optional<std::vector<nb::dict>>& samples,
                           const nb::object& metric,
                           const std::optional<std::vector<std::string>>& forms,
                           const std::vector<std::pair<std::string, std::string>>& pins,
                           const nb::object& progress, bool draws_bar) {
  quantize::Request request{.model = subject.request,
                            .data = path_of(folder),
                            .max_error = max_error,
                            .output = path_of(output)};
  std::vector<nb::object> kept;
  if (samples) {
    request.feeds.emplace();
    for (const nb::dict& sample : *samples) request.feeds->push_back(feeds_from(sample, kept));
  }
  if (forms) {
    request.restrictions.forms.clear();
    for (const std::string& name : *forms)
      request.restrictions.forms.push_back(quantize::form_named(name));
  }
  for (const auto& [pattern, form] : pins) {
    request.restrictions.pins.push_back({pattern, quantize::form_named(form)});
  }

  const quantize::Result result = [&] {
    ProgressBar bar;
    EngineCall call;
    if (!metric.is_none()) {
      request.metric = [&](const std::vector<Tensor>& expected, const std::vector<Tensor>& actual) {
        double error = 0;
        call.with_gil([&] {
          error = static_cast<double>(
              nb::float_(metric(list_of_copies(expected), list_of_copies(actual))));
        });
        return error;
      };
    }
    request.progress = [&](std::string_view stage, double share) {
      if (draws_bar) bar.show(stage, share);
      if (!progress.is_none()) call.with_gil([&] { progress(to_text(stage), share); });
    };
    return quantize::quantize_model(request);
  }();
  return nb::make_tuple(to_text(quantize::report_text(result, {})),
                        to_text(quantize::report_json(result)),
                        to_text(quantize::report_html(result)));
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
                    const nb::dict&, const nb::bytes&>(),
           nb::arg("path"), nb::arg("content").none(), nb::arg("options"), nb::arg("feeds"),
           nb::arg("data") = nb::bytes(""));
  tools.def("profile_model", &profile_subject, nb::arg("subject"), nb::arg("runs").none(),
            nb::arg("prompt").none(), nb::arg("generate").none());
  tools.def("profile_trace", &profile_trace);
  tools.def("looks_like_trace",
            [](const nb::bytes& path) { return looks_like_trace(path_of(path)); });
  tools.def("examine", &examine, nb::arg("subject"), nb::arg("prompt").none(),
            nb::arg("generate").none(), nb::arg("budget").none());
  tools.def("quantize", &quantize_subject, nb::arg("subject"), nb::arg("output"),
            nb::arg("max_error"), nb::arg("folder"), nb::arg("samples").none(),
            nb::arg("metric").none(), nb::arg("forms").none(), nb::arg("pins"),
            nb::arg("progress").none(), nb::arg("draws_bar"));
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
