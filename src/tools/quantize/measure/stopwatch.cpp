#include "tools/quantize/measure/stopwatch.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "graph/model.h"
#include "runtime/program.h"
#include "tools/quantize/rewrite/rewriter.h"

namespace pellucid::quantize {
namespace {

/// A measurement takes `least_rounds`, and then more while they are few and have been quick.
struct Effort {
  int least_rounds = 0;
  int most_rounds = 0;
  double seconds = 0;
};

constexpr Effort kForLayers = {3, 30, 1};
constexpr Effort kForBaseline = {6, 60, 2};
constexpr Effort kForRace = {6, 100, 5};
constexpr Effort kForConversion = {3, 10, 0.01};
/// A turn's first run finds the caches as another model left them.
constexpr int kRunsInTurn = 2;

/// `round` hears the share that is done.
void repeat(Effort effort, const std::function<void(double)>& round) {
  const Tick start = now();
  for (int done = 0;; ++done) {
    const double of_time = static_cast<double>(now() - start) / (effort.seconds * 1e9);
    const double share =
        std::clamp(of_time, 1.0 * done / effort.most_rounds, 1.0 * done / effort.least_rounds);
    if (share >= 1) return;
    round(share);
  }
}

void lower_to_turn(const Engine& engine, const Feeds& feeds, double& least) {
  for (int i = 0; i < kRunsInTurn; ++i) {
    const Tick start = now();
    engine.run(feeds);
    least = std::min(least, static_cast<double>(now() - start));
  }
}

Model conversion_model() {
  constexpr int kOpset = 13;
  const ValueType floats{.kind = ValueType::Kind::kTensor, .element = ElementType::kFloat32};
  return {.opsets = {{"", kOpset}},
          .graph = {.inputs = {{"x", floats}},
                    .outputs = {{"y"}},
                    .initializers = {{"scale", Tensor::of<float>({}, {1})}},
                    .nodes = {{.op_type = "QuantizeLinear",
                               .inputs = {"x", "scale"},
                               .outputs = {"y"},
                               .opset = kOpset}}}};
}

}  // namespace

double LayerTimes::total() const { return std::accumulate(layers.begin(), layers.end(), rest); }

Stopwatch::Stopwatch(std::unique_ptr<Engine> baseline, Feeds feeds, std::vector<double> work)
    : baseline_(std::move(baseline)),
      signature_(baseline_->program().structure()),
      feeds_(std::move(feeds)),
      work_(std::move(work)) {
  baseline_->run(feeds_);
  baseline_times_ = untimed();
  repeat(kForBaseline, [&](double) { take_turn(*baseline_, baseline_times_); });
}

LayerTimes Stopwatch::measure(const Engine& engine) const {
  engine.run(feeds_);
  LayerTimes times = untimed();
  LayerTimes beside = untimed();
  repeat(kForLayers, [&](double) {
    take_turn(engine, times);
    take_turn(*baseline_, beside);
  });
  const double drift = (baseline_times_.total() + 1) / (beside.total() + 1);
  for (double& time : times.layers) time *= drift;
  times.rest *= drift;
  return times;
}

LayerTimes Stopwatch::untimed() const { return {std::vector(work_.size(), HUGE_VAL), HUGE_VAL}; }

void Stopwatch::take_turn(const Engine& engine, LayerTimes& least) const {
  for (int i = 0; i < kRunsInTurn; ++i) {
    RunRecord record;
    engine.program().run(signature_.bind(feeds_), signature_.all_output_positions(), &record);
    const LayerTimes times = shared_out(record);
    std::ranges::transform(least.layers, times.layers, least.layers.begin(), std::ranges::min);
    least.rest = std::min(least.rest, times.rest);
  }
}

LayerTimes Stopwatch::shared_out(const RunRecord& record) const {
  LayerTimes times{.layers = std::vector<double>(work_.size())};
  double time = 0;
  for (const Span& span : record.spans) {
    if (span.step == nullptr || span.depth > 0) continue;
    time += static_cast<double>(span.end - span.start);
    // A copy into another layout is for the step after it.
    if (is_copy(span.step->kind)) continue;
    const std::vector<size_t> layers = layers_served(span.step->source_nodes);
    double work = 0;
    for (const size_t layer : layers) work += work_[layer];
    for (const size_t layer : layers) times.layers[layer] += time * work_[layer] / work;
    if (layers.empty()) times.rest += time;
    time = 0;
  }
  times.rest += time;
  return times;
}

std::vector<double> race(std::span<const std::unique_ptr<Engine>> engines, const Feeds& feeds,
                         const std::function<void(double)>& progress) {
  for (const std::unique_ptr<Engine>& engine : engines) engine->run(feeds);
  std::vector times(engines.size(), HUGE_VAL);
  repeat(kForRace, [&](double share) {
    progress(share);
    for (size_t i = 0; i < engines.size(); ++i) lower_to_turn(*engines[i], feeds, times[i]);
  });
  return times;
}

std::vector<double> conversion_times(std::span<const int64_t> sizes,
                                     const SessionOptions& options) {
  const Engine engine(conversion_model(), options);
  std::map<int64_t, double> by_size;
  std::vector<double> times;
  for (const int64_t size : sizes) {
    const auto [entry, is_new] = by_size.try_emplace(size, HUGE_VAL);
    double& time = entry->second;
    if (is_new) {
      const Feeds feeds = {{"x", Tensor::of({size}, std::vector<float>(size))}};
      repeat(kForConversion, [&](double) { lower_to_turn(engine, feeds, time); });
    }
    times.push_back(time);
  }
  return times;
}

}  // namespace pellucid::quantize
