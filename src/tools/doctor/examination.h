#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/numeric/float_classes.h"
#include "passes/optimizer.h"
#include "tools/doctor/remedies.h"
#include "tools/generate/generation_speed.h"
#include "tools/profile/profile.h"
#include "tools/profile/profile_generation.h"
#include "tools/run/statistics.h"

namespace pellucid {

/// The numbers that went through one step.
struct ExaminedStep {
  /// As in a profile.
  std::string name;
  std::string op_type;
  StepKind kind = StepKind::kCompute;
  std::vector<std::string> source_nodes;
  /// The steps that read its outputs, as positions in Examination::steps.
  std::vector<size_t> readers;
  /// Its constant inputs as the passes left them, and the forms of them packed for its kernel.
  FloatCounts weights;
  FloatCounts packed_weights;
  /// Those that are not constant.
  FloatCounts inputs;
  FloatCounts outputs;

  /// An infinity that a step is given, as attention is its mask, is not of its making.
  bool spoils() const {
    return outputs.nan > 0 || (outputs.infinite > 0 && inputs.infinite + weights.infinite == 0);
  }
  bool has_subnormals() const {
    return weights.subnormal + packed_weights.subnormal + inputs.subnormal + outputs.subnormal > 0;
  }
};

/// Runs that keep subnormals against runs that flush them, made in turns.
struct FlushTrial {
  /// The time of the former over that of the latter.
  Ratio slowdown;
  Profile kept;
  Profile flushed;
  /// The same ratio for a loop of nothing but subnormal arithmetic.
  double processor_penalty = 1;
  /// The largest difference in any output, and the largest error as compare() defines it.
  double output_distance = 0;
  double output_error = 0;
  /// Whether two runs differ even without flushing, as those of a random operator do.
  bool outputs_vary = false;
};

/// Runs on several threads against runs on one, made in turns.
struct ThreadTrial {
  int threads = 0;
  /// The time of the former over that of the latter.
  Ratio time;
};

/// Everything that the doctor measures, and nothing that it concludes.
struct Examination {
  Profile profile;
  /// The file of the sample whose values were examined, if there is a folder of them.
  std::string sample;
  bool flushes_subnormals = false;
  FloatCounts file_weights;
  /// In the order in which they ran. Layout copies are left out.
  std::vector<ExaminedStep> steps;
  /// The same from a run without optimization, which shows the values inside fused steps.
  std::vector<ExaminedStep> nodes;
  /// Why that run failed, if it did. `nodes` is then empty.
  std::optional<std::string> unfused_error;
  FloatCounts outputs;
  std::vector<PassReport> passes;
  /// Absent if there are no subnormals, they are flushed already, or a GPU runs the model.
  std::optional<FlushTrial> flush_trial;
  /// Absent on one thread, and on a GPU.
  std::optional<ThreadTrial> thread_trial;
  /// Whether there is NaN or infinity, but other generated inputs avoid it.
  bool blames_generated_inputs = false;
  /// Empty unless they were tried.
  std::vector<Remedy> remedies;
};

/// Also tries the remedies, for at most about `budget`.
Examination examine_model(const ModelRequest& request, Tick budget);
/// For a model that has been profiled. It tries none.
Examination examine_profiled(const ModelRequest& request, Profile profile);

struct GenerationExamination {
  GenerationSpeed speed;
  Examination prompt;
  /// Its profile is of all steps, and the rest of the last one.
  Examination steps;

  const Examination& of(GenerationPhase phase) const {
    return phase == GenerationPhase::kPrompt ? prompt : steps;
  }
};

GenerationExamination examine_generation(const ModelRequest& request, GenerationLength length);
GenerationExamination examine_profiled(const ModelRequest& request, GenerationProfile profile);

}  // namespace pellucid
