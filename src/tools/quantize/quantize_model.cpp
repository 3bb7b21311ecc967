#include "tools/quantize/quantize_model.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <utility>

#include "core/fail.h"
#include "core/numeric/float_mode.h"
#include "core/system/system.h"
#include "cpu/instruction_sets.h"
#include "formats/onnx/encoder.h"
#include "formats/onnx/reader.h"
#include "formats/onnx/writer.h"
#include "formats/stored_tensor.h"
#include "tools/quantize/explanation.h"
#include "tools/quantize/laboratory.h"
#include "tools/quantize/report/html_report.h"
#include "tools/quantize/request_checks.h"
#include "tools/quantize/selection.h"
#include "tools/render/html.h"

namespace pellucid::quantize {
namespace {

/// The fastest trials that race against the original and `fast`.
constexpr size_t kFinalists = 2;

size_t encoded_size(const Model& model) { return onnx::encode_model(model).model.size(); }

/// Byte for byte, unless its weights are in other files. Returns write_onnx_file()'s result.
std::string copy_model(const ModelRequest& request, const std::string& path) {
  std::optional<system::MappedFile> file;
  const auto bytes = request.content ? *request.content : file.emplace(request.path).bytes();
  const Model model = request.content ? read_onnx(bytes, request.options.external_data_folder)
                                      : read_onnx_file(request.path);
  if (!model.data_files.empty()) return write_onnx_file(path, model);
  system::write_file(path, [&](const system::Sink& sink) { sink(as_text(bytes)); });
  return "";
}

size_t stored_size(const ModelRequest& request, const Model& model) {
  const auto size_of = [](const std::string& path) {
    return system::MappedFile(path).bytes().size();
  };
  size_t size = request.content ? request.content->size() : size_of(request.path);
  for (const std::string& path : model.data_files) size += size_of(path);
  return size;
}

/// With a dot product, weights of 7 bits are no faster, and noise in a timing must not choose them.
Restrictions worthwhile(Restrictions restrictions) {
  if (!cpu::instruction_set_in_use().adds_dot_products) return restrictions;
  for (const auto& [whole, narrow] : {std::pair(Form::kInt8, Form::kInt8W7),
                                      std::pair(Form::kDynamicInt8, Form::kDynamicInt8W7)}) {
    if (std::ranges::count(restrictions.forms, whole) > 0) std::erase(restrictions.forms, narrow);
  }
  return restrictions;
}

/// One call of quantize_model().
class Job {
 public:
  explicit Job(const Request& request)
      : request_(request), has_data_(!request.data.empty() || request.feeds) {
    request.progress("loading", 0);
    const LoadedModel original =
        has_data_ ? load_without_inputs(request.model) : load_model(request.model);
    const Engine& engine = *original.engine;
    result_.setup = original.setup;
    result_.bytes_before = result_.bytes_after =
        stored_size(request.model, engine.source_structure());
    for (const ValueInfo& output : engine.outputs()) result_.output_names.push_back(output.name);
    samples_ = read_samples(engine.source_structure().graph);
    check_targets(request, engine.source_structure(), *samples_);
    // Before the first run, after which the engine would have to unpack its weights again.
    network_.emplace(engine.source_model());
    candidates_ = candidates_for(*network_, worthwhile(request.restrictions), has_data_);
    holdout_.emplace(*samples_, engine, request.metric);
  }

  Result run() {
    Laboratory laboratory({network_.value(), candidates_, samples_.value(), has_data_,
                           holdout_.value(), request_.model.options, Threads(result_.setup.threads),
                           request_.progress});
    search(laboratory);
    const Trial* winner = race_finalists(laboratory);
    describe(laboratory, winner);

    request_.progress("writing", 0);
    if (winner != nullptr) {
      const Model model = laboratory.model(winner->choice);
      result_.bytes_after = encoded_size(model);
      if (!result_.file.empty()) result_.data_file = write_onnx_file(result_.file, model);
    } else if (!result_.file.empty()) {
      result_.data_file = copy_model(request_.model, result_.file);
    }
    if (!result_.page.empty()) write_html_file(result_.page, report_html(result_));
    return std::move(result_);
  }

 private:
  Samples read_samples(const Graph& graph) const {
    if (request_.feeds) return Samples::from_memory(graph, *request_.feeds);
    if (has_data_) return Samples::from_files(graph, request_.data);
    return Samples::from_memory(graph, {feeds_of(result_.setup.inputs)});
  }

  /// `fast` alone needs no margin: other engines do not round at all.
  double error_to_judge(const Trial& trial) const {
    const bool is_fast =
        trial.uniform == Form::kFast && std::ranges::all_of(trial.choice, is_float);
    return is_fast ? trial.accuracy.error : trial.accuracy.bound;
  }

  bool honours_pins(const Trial& trial) const {
    return std::ranges::equal(trial.choice, candidates_, [](Form form, const Candidates& each) {
      return std::ranges::count(each.forms, form) > 0;
    });
  }

  bool fits(const Trial& trial) const { return error_to_judge(trial) <= request_.max_error; }

  void search(Laboratory& laboratory) const {
    const double expected_trials = std::log2(4.0 * static_cast<double>(candidates_.size() + 1)) + 2;
    double trials = 0;
    search_budget(laboratory.table(), request_.max_error, [&](const Choice& choice) {
      request_.progress("searching", std::min(trials++ / expected_trials, 1.0));
      return error_to_judge(laboratory.trial(choice));
    });
    laboratory.end_trials();
  }

  /// In the order of preference: `fast` alone, then the most exact.
  std::vector<const Trial*> finalists(const Laboratory& laboratory, bool is_forced) const {
    std::vector<const Trial*> trials;
    for (const Trial& trial : laboratory.trials()) {
      const bool is_original = &trial == &laboratory.trials().front();
      if (!is_original && fits(trial) && honours_pins(trial)) trials.push_back(&trial);
    }
    if (is_forced && trials.empty()) {
      const Trial& pinned =
          *std::ranges::find(laboratory.trials(), Form::kFloat32, &Trial::uniform);
      fail(ErrorKind::kInvalidArgument,
           "the pinned forms alone give an error of {:.3g}, or {:.3g} with its margin, which is "
           "over the budget of {:g}",
           pinned.accuracy.error, pinned.accuracy.bound, request_.max_error);
    }
    const auto others = std::ranges::stable_partition(
        trials, [](const Trial* trial) { return trial->uniform == Form::kFast; });
    const auto first = others.begin() - trials.begin();
    std::ranges::sort(others, {}, [](const Trial* trial) { return trial->times.total(); });
    trials.resize(first + std::min(others.size(), kFinalists));
    std::ranges::sort(trials.begin() + first, trials.end(), {},
                      [](const Trial* trial) { return trial->accuracy.error; });
    return trials;
  }

  /// Null if the original wins.
  const Trial* race_finalists(Laboratory& laboratory) {
    request_.progress("confirming", 0);
    const bool is_forced = !honours_pins(laboratory.trials().front());
    const std::vector<const Trial*> trials = finalists(laboratory, is_forced);
    std::vector<std::unique_ptr<Engine>> engines;
    engines.push_back(load_engine(request_.model));
    for (const Trial* trial : trials) {
      engines.push_back(
          std::make_unique<Engine>(laboratory.model(trial->choice), request_.model.options));
    }
    const std::vector<double> times =
        race(engines, samples_.value().read(laboratory.timed_sample()),
             [&](double share) { request_.progress("confirming", share); });
    for (size_t i = 0; i < trials.size(); ++i) raced_[trials[i]] = times[0] / times[i + 1];

    const size_t first = is_forced ? 1 : 0;
    const size_t winner = first + winner_of(std::span(times).subspan(first));
    result_.time_before = times[0];
    result_.time_after = times[winner];
    result_.accuracy = holdout_.value().check(*engines[winner]);
    return winner == 0 ? nullptr : trials[winner - 1];
  }

  void describe(const Laboratory& laboratory, const Trial* winner) {
    const CostTable& table = laboratory.table();
    result_.data = request_.data;
    result_.samples = has_data_ ? samples_.value().size() : 0;
    result_.held_out = result_.samples > 1 ? holdout_.value().size() : 0;
    result_.timed_sample = samples_.value().name(laboratory.timed_sample());
    result_.max_error = request_.max_error;
    result_.has_metric = static_cast<bool>(request_.metric);
    result_.is_changed = winner != nullptr;
    result_.file = request_.output;
    result_.page = request_.page;

    const Trial& chosen = winner != nullptr ? *winner : laboratory.trials().front();
    result_.layers = explain(table, candidates_, chosen.choice);
    for (size_t i = 0; i < result_.layers.size(); ++i) {
      const Origin& origin = network_.value().node_of(i).origin;
      result_.layers[i].name = origin.name;
      result_.layers[i].op_type = origin.op_type;
    }
    const double baseline = laboratory.baseline_time() + 1;
    for (const Trial& trial : laboratory.trials()) {
      const auto raced = raced_.find(&trial);
      result_.attempts.push_back(
          {trial.choice, trial.uniform,
           raced != raced_.end() ? raced->second : baseline / (trial.times.total() + 1),
           trial.accuracy.error, fits(trial), &trial == &chosen});
    }
    for (const Choice& choice : trade_off_path(table)) {
      result_.estimates.push_back(
          {baseline / (table.time(choice) + 1), std::sqrt(table.squared_error(choice))});
    }
  }

  const Request& request_;
  bool has_data_;
  std::optional<Samples> samples_;
  std::optional<Network> network_;
  std::vector<Candidates> candidates_;
  std::optional<Holdout> holdout_;
  /// The finalists' speed-ups.
  std::map<const Trial*, double> raced_;
  Result result_;
};

}  // namespace

Result quantize_model(const Request& request) {
  check_request(request);
  const FloatModeScope scope(FloatMode::ieee());
  return Job(request).run();
}

}  // namespace pellucid::quantize
