#include "tools/doctor/remedies.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <tuple>
#include <utility>

#include "core/fail.h"
#include "core/system/temporary_directory.h"
#include "core/tensor/element_types.h"
#include "ops/control/pieces.h"
#include "session/cached_model.h"
#include "tools/doctor/paired_timing.h"
#include "tools/doctor/remedy_lines.h"
#include "tools/profile/findings.h"
#include "tools/quantize/quick_quantization.h"
#include "tools/render/terminal.h"
#include "tools/run/deviation.h"

namespace pellucid {
namespace {

constexpr double kLeastSpeedup = 1.05;
/// Nobody waits for a shorter start.
constexpr double kLeastSavedStart = 5e6;
constexpr double kMostOutputError = 0.1;
constexpr size_t kMostSamples = 8;
constexpr Tick kPassTime = 150'000'000;
constexpr int kBatchFactor = 8;
/// Of both sides together, with those that warm up.
constexpr int kRunsOfTrial = 2 * (kFewestRuns + 3);

/// Evenly spread over the traffic, and few of a slow model.
std::vector<Feeds> some_samples(const Setup& setup, Tick run_time) {
  const std::vector<Feeds> all = traffic_of(setup);
  const auto affordable = static_cast<size_t>(std::max<Tick>(kPassTime / run_time, 1));
  std::vector<Feeds> some(std::min({all.size(), kMostSamples, affordable}));
  for (size_t i = 0; i < some.size(); ++i) some[i] = all[i * all.size() / some.size()];
  return some;
}

bool has_same_shapes(const Feeds& first, const Feeds& second) {
  return std::ranges::equal(first, second, [](const auto& one, const auto& other) {
    return one.second.shape() == other.second.shape();
  });
}

class RemedyTrials {
 public:
  RemedyTrials(const ModelRequest& request, const Engine& engine, const Setup& setup, Tick budget)
      : request_(request), engine_(engine), setup_(setup), deadline_(now() + budget) {
    for (const Feeds& feeds : samples_) expected_.push_back(engine.run(feeds));
    const std::vector<Deviation> repeated = deviations_of(engine);
    for (size_t i = 0; i < repeated.size(); ++i) {
      if (repeated[i].error() == 0) repeatable_outputs_.push_back(i);
    }
  }

  std::vector<Remedy> run() && {
    if (engine_.device() == nullptr) {
      try_fast_precision();
      try_quantization();
      try_threads();
    }
    try_batch();
    try_fixed_shapes();
    try_cache();
    std::ranges::stable_sort(remedies_, std::greater(), [](const Remedy& remedy) {
      return std::tuple(remedy.helps(), remedy.speedup.has_value(),
                        remedy.kind != Remedy::Kind::kCache,
                        remedy.speedup ? remedy.speedup->value : 0);
    });
    return std::move(remedies_);
  }

 private:
  using Kind = Remedy::Kind;

  /// Of the least that its trial takes.
  Tick cost_of(Kind kind) const {
    if (kind == Kind::kCache) return kRunsOfTrial * (setup_.load_time + run_time_);
    return kRunsOfTrial * run_time_ * (kind == Kind::kBatch ? kBatchFactor : std::ssize(samples_));
  }

  /// `measure` leaves the remedy without a speed-up if it does not apply after all.
  void attempt(Remedy remedy, const std::function<void(Remedy&)>& measure) {
    remedy.has_random_outputs = repeatable_outputs_.size() < expected_.front().size();
    remedy.lacked_time = now() + cost_of(remedy.kind) > deadline_;
    try {
      if (remedy.lacked_time) {
        remedy.obstacle = "it would pass the budget";
      } else {
        measure(remedy);
      }
    } catch (const Error& error) {
      remedy.speedup.reset();
      remedy.obstacle = error.what();
    }
    if (remedy.speedup || !remedy.obstacle.empty()) remedies_.push_back(std::move(remedy));
  }

  void run_all(const Engine& engine) const {
    for (const Feeds& feeds : samples_) engine.run(feeds);
  }

  std::vector<Deviation> deviations_of(const Engine& other) const {
    std::vector<Deviation> deviations(expected_.front().size());
    for (size_t sample = 0; sample < samples_.size(); ++sample) {
      const std::vector<Tensor> actual = other.run(samples_[sample]);
      for (size_t i = 0; i < actual.size(); ++i) deviations[i].add(expected_[sample][i], actual[i]);
    }
    return deviations;
  }

  double error_of(const Engine& other) const {
    const std::vector<Deviation> deviations = deviations_of(other);
    double error = 0;
    for (const size_t i : repeatable_outputs_) error = std::max(error, deviations[i].error());
    return error;
  }

  bool has_one_shape() const {
    return std::ranges::all_of(setup_.samples, [&](const Feeds& other) {
      return has_same_shapes(samples_.front(), other);
    });
  }

  void compare_with(const Engine& other, Remedy& remedy) const {
    remedy.output_error = error_of(other);
    const PairedTiming timing = time_in_turns([&] { run_all(engine_); }, [&] { run_all(other); });
    remedy.speedup = timing.ratio;
    remedy.time_before = timing.time / static_cast<double>(samples_.size());
  }

  std::unique_ptr<Engine> load_with(const std::function<void(SessionOptions&)>& change) const {
    ModelRequest request = request_;
    change(request.options);
    return load_engine(request);
  }

  void try_fast_precision() {
    if (request_.options.precision == Precision::kFast) return;
    attempt({.kind = Kind::kFastPrecision,
             .title = "fast precision",
             .command = bench_line(request_, "--precision fast"),
             .python = entry_line("pellucid.precision", "fast")},
            [&](Remedy& remedy) {
              compare_with(*load_with([](auto& options) { options.precision = Precision::kFast; }),
                           remedy);
            });
  }

  void try_quantization() {
    attempt({.kind = Kind::kQuantization, .title = "quantization"}, [&](Remedy& remedy) {
      auto quantized =
          quantize::quantize_quickly(engine_.source_model(), samples_, Threads(engine_.threads()));
      if (!quantized) return;
      remedy.title += fmt::format(" ({})", quantize::kFormNames.at(index_of(quantized->form)));
      compare_with(Engine(std::move(quantized->model), request_.options), remedy);
      remedy.command = quantize_line(request_, remedy.output_error);
    });
  }

  void try_threads() {
    const int cores = this_installation().threads;
    for (const int threads : std::set{1, std::max(cores / 2, 1), cores}) {
      if (threads == engine_.threads()) continue;
      ModelRequest request = request_;
      request.options.threads = threads;
      attempt({.kind = Kind::kThreads,
               .title = counted(threads, "thread"),
               .command = bench_line(request, ""),
               .python = fmt::format("options.intra_op_num_threads = {}", threads)},
              [&](Remedy& remedy) { compare_with(*load_engine(request), remedy); });
    }
  }

  /// Where the first axis of every input and output is free.
  void try_batch() {
    const auto has_batch = [](const ValueInfo& value) {
      return !kContainers.contains(value.type) && value.shape && !value.shape->empty() &&
             !value.shape->front().size;
    };
    if (engine_.inputs().empty() || !std::ranges::all_of(engine_.inputs(), has_batch) ||
        !std::ranges::all_of(engine_.outputs(), has_batch)) {
      return;
    }
    const Feeds& single = samples_.front();
    const int64_t size = single.at(engine_.inputs().front().name).shape().front();
    if (size == 0 || size >= kBatchFactor) return;
    attempt({.kind = Kind::kBatch, .title = fmt::format("a batch of {}", kBatchFactor * size)},
            [&](Remedy& remedy) {
              if (has_one_shape()) {
                measure_batch(single, remedy);
              } else {
                remedy.obstacle = "the samples differ in shape";
              }
            });
  }

  void measure_batch(const Feeds& single, Remedy& remedy) const {
    Feeds batch = single;
    for (const ValueInfo& input : engine_.inputs()) {
      batch[input.name] = concatenated(std::vector(kBatchFactor, single.at(input.name)), 0);
    }
    const std::vector<Tensor> outputs = engine_.run(batch);
    for (const size_t i : repeatable_outputs_) {
      Deviation deviation;
      deviation.add(concatenated(std::vector(kBatchFactor, expected_.front()[i]), 0), outputs[i]);
      remedy.output_error = std::max(remedy.output_error, deviation.error());
    }
    const auto one_by_one = [&] {
      for (int item = 0; item < kBatchFactor; ++item) engine_.run(single);
    };
    const PairedTiming timing = time_in_turns(one_by_one, [&] { engine_.run(batch); });
    remedy.speedup = timing.ratio;
    remedy.time_before = timing.time / kBatchFactor;
    remedy.command = batch_line(request_, batch);
    remedy.python = fmt::format(
        "feeds = {{name: numpy.concatenate([r[name] for r in requests[:{}]]) for name in feeds}}",
        kBatchFactor);
  }

  void try_fixed_shapes() {
    if (!has_one_shape()) return;
    const Feeds& feeds = samples_.front();
    std::map<std::string, int64_t> sizes;
    for (const ValueInfo& input : engine_.inputs()) {
      if (!input.shape || !feeds.contains(input.name)) continue;
      const Shape& shape = feeds.at(input.name).shape();
      for (size_t axis = 0; axis < std::min(shape.size(), input.shape->size()); ++axis) {
        const Dimension& dimension = (*input.shape)[axis];
        if (!dimension.size && !dimension.name.empty()) sizes[dimension.name] = shape[axis];
      }
    }
    if (sizes.empty()) return;
    attempt({.kind = Kind::kFixedShapes, .title = "fixed shapes", .python = override_lines(sizes)},
            [&](Remedy& remedy) {
              compare_with(*load_with([&](auto& options) {
                options.dimensions_by_name.insert(sizes.begin(), sizes.end());
              }),
                           remedy);
            });
  }

  void try_cache() {
    if (!cache_folder_of(request_.options).empty()) return;
    attempt({.kind = Kind::kCache,
             .title = "the cache, for loading",
             .command = bench_line(request_, "--cache-dir pellucid-cache"),
             .python = entry_line("pellucid.cache_dir", "pellucid-cache")},
            [&](Remedy& remedy) {
              const system::TemporaryDirectory folder;
              const auto cached = [&] {
                system::StopGuard::give_way();
                return load_with([&](auto& options) { options.cache_dir = folder.path(); });
              };
              remedy.output_error = error_of(*cached());
              const PairedTiming timing =
                  time_in_turns([&] { load_engine(request_)->run(samples_.front()); },
                                [&] { cached()->run(samples_.front()); });
              remedy.speedup = timing.ratio;
              remedy.time_before = timing.time;
            });
  }

  const ModelRequest& request_;
  const Engine& engine_;
  const Setup& setup_;
  Tick deadline_;
  Tick run_time_ = time_of([this] { engine_.run(feeds_of(setup_.inputs)); });
  std::vector<Feeds> samples_ = some_samples(setup_, run_time_);
  std::vector<std::vector<Tensor>> expected_;
  /// The positions of those that are the same in every run.
  std::vector<size_t> repeatable_outputs_;
  std::vector<Remedy> remedies_;
};

}  // namespace

bool Remedy::is_measurably_faster() const {
  return speedup && !speedup->is_within_noise() && speedup->value >= kLeastSpeedup;
}

bool Remedy::is_faster() const {
  if (!speedup || !is_measurably_faster()) return false;
  const double saved = time_before * (1 - 1 / speedup->value);
  return kind == Kind::kCache ? saved >= kLeastSavedStart : is_worth_saving(saved, time_before);
}

bool Remedy::is_too_inexact() const { return !(output_error <= kMostOutputError); }

std::string_view name_of(Remedy::Kind kind) {
  static constexpr std::array<std::string_view, 6> kNames = {
      "fast_precision", "threads", "batch", "fixed_shapes", "cache", "quantization"};
  return kNames.at(static_cast<size_t>(kind));
}

std::vector<Remedy> try_remedies(const ModelRequest& request, const Engine& engine,
                                 const Setup& setup, Tick budget) {
  return RemedyTrials(request, engine, setup, budget).run();
}

}  // namespace pellucid
