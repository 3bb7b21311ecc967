#include "tools/generate/generation_speed.h"

#include <memory>
#include <span>
#include <utility>

#include "core/tensor/element_types.h"
#include "core/tensor/shape.h"
#include "profile/profiler.h"
#include "tools/generate/generation.h"
#include "tools/run/statistics.h"

namespace pellucid {
namespace {

struct RunCosts {
  Tick time = 0;
  Tick planning = 0;
  size_t weight_bytes = 0;
  size_t cache_bytes = 0;
};

GenerationPhase phase_of(size_t run, GenerationLength length) {
  return run >= 1 && std::cmp_less_equal(run, length.steps) ? GenerationPhase::kSteps
                                                            : GenerationPhase::kPrompt;
}

/// Its constants are tables of rotations, of which a token reads one row.
bool rotates(const StepInfo& step) {
  return step.op_type == "GroupQueryAttention" || step.op_type == "RotaryEmbedding";
}

size_t weights_read(const RunRecord& record) {
  size_t bytes = 0;
  for (const Span& span : record.spans) {
    if (span.step != nullptr && span.step->kind != StepKind::kSubgraph && !rotates(*span.step)) {
      bytes += span.step->weight_bytes;
    }
  }
  return bytes;
}

size_t bytes_of(const TensorInfo& tensor) {
  if (tensor.type == ElementType::kUndefined) return 0;
  return byte_size_of(tensor.type, element_count(tensor.shape));
}

/// Of keys and values, in tensors[1] and tensors[2]. None unless their heads are split.
std::optional<size_t> filled_bytes(const std::vector<TensorInfo>& tensors, int64_t length) {
  if (tensors.size() < 3 || tensors[1].shape.size() != 4) return std::nullopt;
  const int64_t capacity = tensors[1].shape[2];
  if (capacity < length) return std::nullopt;
  return (bytes_of(tensors[1]) + bytes_of(tensors[2])) / capacity * length;
}

struct Generated {
  /// Of the prompt, the steps, and the prompt's further runs.
  std::vector<RunCosts> runs;
  std::vector<int64_t> tokens;
};

Generated generate(const LoadedDecoder& model, int prompt_runs) {
  Generation generation(model);
  Generated generated;
  const auto add = [&](Tick time) {
    generated.runs.push_back({.time = time, .cache_bytes = generation.cache_bytes()});
  };
  add(generation.run_prompt());
  for (int step = 0; step < model.length.steps; ++step) add(generation.run_step());
  generated.tokens = generation.tokens();
  for (int run = 1; run < prompt_runs; ++run) add(generation.run_prompt());
  return generated;
}

PhaseSpeed speed_of(std::span<const RunCosts> runs) {
  PhaseSpeed speed;
  std::vector<double> times;
  const auto count = static_cast<double>(runs.size());
  for (const RunCosts& run : runs) {
    times.push_back(static_cast<double>(run.time));
    speed.planning += static_cast<double>(run.planning) / count;
    speed.bytes += static_cast<double>(run.weight_bytes + run.cache_bytes) / count;
  }
  speed.time = quantile(std::move(times), 0.5);
  return speed;
}

GenerationSpeed speed_of(Generated generated, const LoadedDecoder& model) {
  const std::span<const RunCosts> runs = generated.runs;
  const auto repeats = runs.subspan(1 + model.length.steps);
  GenerationSpeed speed{.length = model.length,
                        .shares_cache = model.decoder.shares_cache(),
                        .first_token = runs.front().time,
                        .prompt = speed_of(repeats.empty() ? runs.first(1) : repeats),
                        .step = speed_of(runs.subspan(1, model.length.steps)),
                        .tokens = std::move(generated.tokens)};
  speed.prompt.planning = static_cast<double>(runs.front().planning);
  return speed;
}

}  // namespace

GenerationSpeed time_generation(const LoadedDecoder& model, int prompt_runs) {
  return speed_of(generate(model, prompt_runs), model);
}

GenerationSpeed record_generation(const LoadedDecoder& model, int prompt_runs, Profiler& profiler,
                                  const PhaseListener& listener) {
  const auto recorded = std::make_shared<std::vector<RunCosts>>();
  profiler.listen([recorded, listener, length = model.length](const RunRecord& record) {
    if (listener) listener(phase_of(recorded->size(), length), record);
    recorded->push_back({.planning = record.planning, .weight_bytes = weights_read(record)});
  });
  Generated generated = generate(model, prompt_runs);
  profiler.listen({});
  for (size_t run = 0; run < generated.runs.size(); ++run) {
    generated.runs[run].planning = recorded->at(run).planning;
    generated.runs[run].weight_bytes = recorded->at(run).weight_bytes;
  }
  return speed_of(std::move(generated), model);
}

void count_filled_part_only(StepInfo& step, const Decoder& decoder, int64_t length) {
  if (!computes(step.kind) || step.bytes == 0) return;
  if (rotates(step)) step.bytes -= std::exchange(step.weight_bytes, 0);
  if (!decoder.shares_cache()) return;

  std::optional<size_t> cache;
  if (step.op_type == "GroupQueryAttention") cache = filled_bytes(step.outputs, length);
  if (step.op_type == "Attention") cache = filled_bytes(step.inputs, length);
  if (cache) {
    // Like a weight, the cache comes from afar: the whole model is read between two of its uses.
    step.weight_bytes = *cache;
    step.bytes = *cache + bytes_of(step.inputs.front()) + bytes_of(step.outputs.front());
  } else if (step.op_type == "TensorScatter" && step.inputs.size() > 1) {
    step.bytes = 2 * bytes_of(step.inputs[1]);
  }
}

}  // namespace pellucid
