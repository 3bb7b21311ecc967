#include "tools/bench/bench_against.h"

#include <algorithm>
#include <deque>
#include <memory>
#include <numeric>
#include <utility>

#include "core/fail.h"
#include "core/system/system.h"
#include "tools/bench/onnxruntime_peer.h"
#include "tools/run/contention.h"
#include "tools/run/deviation.h"

namespace pellucid {
namespace {

std::optional<size_t> memory_added_by(const ModelRequest& request) {
  const auto before = system::peak_memory_of([] {});
  const auto after = peak_memory_of(request);
  if (!before || !after) return std::nullopt;
  return *after - std::min(*after, *before);
}

/// Where the engine has each of the peer's outputs: by name if it has them all, or else in order.
std::vector<size_t> positions_in(const Engine& engine, const OnnxruntimePeer& peer) {
  std::vector<size_t> positions;
  const auto& outputs = engine.outputs();
  for (const std::string& name : peer.output_names()) {
    positions.push_back(std::ranges::find(outputs, name, &ValueInfo::name) - outputs.begin());
  }
  if (std::ranges::count(positions, outputs.size()) > 0) {
    std::iota(positions.begin(), positions.end(), 0);
  }
  return positions;
}

void compare_outputs(const OnnxruntimePeer& peer, std::span<const Feeds> samples,
                     const Engine& engine, ComparedModel& model) {
  const std::vector<size_t> positions = positions_in(engine, peer);
  std::vector<Deviation> deviations(engine.outputs().size());
  for (size_t sample = 0; sample < samples.size(); ++sample) {
    const std::vector<Tensor> expected = peer.outputs(sample);
    const std::vector<Tensor> actual = engine.run(samples[sample]);
    if (actual.size() != expected.size()) {
      fail(ErrorKind::kInvalidArgument, "{} has {} outputs, but the first model has {}",
           model.setup.model, actual.size(), expected.size());
    }
    model.outputs_not_compared = 0;
    for (size_t i = 0; i < actual.size(); ++i) {
      if (expected[i].type() == ElementType::kUndefined) {
        ++model.outputs_not_compared;
      } else {
        deviations[i].add(expected[i], actual[positions[i]]);
      }
    }
  }
  if (model.outputs_not_compared == std::ssize(deviations)) return;
  model.error = std::ranges::max(deviations, {}, &Deviation::error).error();
}

/// Hands out the peer's times one by one. It makes short runs in a row, since each would find the
/// caches cold after a request of its own.
class PeerRuns {
 public:
  PeerRuns(const OnnxruntimePeer& peer, size_t samples) : peer_(peer), samples_(samples) {}

  Tick next() {
    constexpr Tick kRowTime = 5'000'000;
    if (times_.empty()) times_ = peer_.time_runs(runs_ % samples_, kRowTime);
    is_spinning_ = true;
    ++runs_;
    const Tick time = times_.front();
    times_.pop_front();
    return time;
  }

  void end_turn() {
    times_.clear();
    if (std::exchange(is_spinning_, false)) peer_.rest();
  }

 private:
  const OnnxruntimePeer& peer_;
  size_t samples_;
  size_t runs_ = 0;
  std::deque<Tick> times_;
  bool is_spinning_ = true;
};

}  // namespace

PeerBenchResult bench_against_onnxruntime(std::span<const ModelRequest> requests,
                                          const BenchOptions& options) {
  options.progress(0);
  PeerBenchResult result{.rounds = options.rounds};
  for (const ModelRequest& request : requests) {
    result.models.push_back({.figures = {.added_memory = memory_added_by(request)}});
  }
  std::vector<std::unique_ptr<Engine>> engines;
  std::vector<Feeds> samples;
  for (size_t i = 0; i < requests.size(); ++i) {
    auto [engine, setup] = load_model(requests[i]);
    if (i == 0) samples = traffic_of(setup);
    const Tick start = now();
    run_sample(*engine, setup, samples, 0);
    result.models[i].figures.start_time = setup.load_time + now() - start;
    setup.planning = planning_of(*engine, setup, samples);
    result.models[i].setup = std::move(setup);
    engines.push_back(std::move(engine));
  }

  const int threads = engines.front()->threads();
  const OnnxruntimePeer peer(requests.front().path, samples, threads);
  result.peer_version = peer.version();
  result.peer = {.start_time = peer.start_time(), .added_memory = peer.added_memory()};
  PeerRuns peer_runs(peer, samples.size());
  std::vector<TimedRun> contenders{[&] { return peer_runs.next(); }};
  for (const std::unique_ptr<Engine>& engine : engines) {
    contenders.emplace_back([&, run = timed_run(*engine, samples)] {
      peer_runs.end_turn();
      return run();
    });
  }
  const ContentionMeter meter(threads);
  const std::vector<BenchTiming> timings = time_in_rounds(contenders, options, samples.size());
  result.models.front().setup.waiting_share = meter.waiting_share();
  result.peer.timing = timings.front();
  for (size_t i = 0; i < engines.size(); ++i) {
    result.models[i].figures.timing = timings[i + 1];
    compare_outputs(peer, samples, *engines[i], result.models[i]);
  }
  return result;
}

}  // namespace pellucid
