// A depthwise convolution with the dense one before it, the pointwise one after it, or both, run
// depth-first: a few rows at a time go through all of them, so the wide maps between them never
// leave the cache. Threads take bands of rows, and each computes the rows that its band shares with
// the one above for itself. Where bands are too thin for that, the first stage runs whole
// beforehand.

#include <algorithm>
#include <numeric>

#include "cpu/conv/depthwise.h"

namespace pellucid::cpu {
namespace {

/// Pixels that go through a GEMM together: enough that its weights are used for several tiles.
constexpr int64_t kPixelsAtOnce = 96;

struct ChainAction {
  const kernels::Kernels& kernels;
  /// Without `expand`, the filter reads `input`; without `project`, it writes `output`.
  std::optional<GemmBatch> expand;
  DepthwiseFilter filter;
  PlannedEpilogue filter_epilogue;
  std::optional<GemmBatch> project;
  Address input;
  Address output;

  int64_t rows_at_once = 1;
  int64_t bands = 1;
  /// Row i of the expanded map lies in slot i % ring_rows. The table goes round twice.
  int64_t ring_rows = 0;
  std::vector<int64_t> ring_offsets;
  Address scratch;

  const ImageWindow& window() const { return filter.window(); }
  int64_t ring_size() const { return ring_rows * window().input_row_size(); }
  int64_t scratch_size() const {
    return round_up(ring_size() + (project ? rows_at_once * window().output_row_size() : 0), 16);
  }

  void expand_rows(const Frame& frame, int64_t image, int64_t begin, int64_t end, float* ring,
                   int thread_id) const {
    const int64_t width = window().x.input;
    while (begin < end) {
      const int64_t rows = std::min(end - begin, ring_rows - begin % ring_rows);
      kernels::Gemm gemm =
          expand->rows_of(frame, (image * window().y.input + begin) * width, rows * width);
      gemm.c.data = ring + ring_offsets[begin % ring_rows];
      expand->multiply(kernels, frame, gemm, thread_id);
      begin += rows;
    }
  }

  void run_band(const Frame& frame, int64_t image, int64_t begin, int64_t end,
                int thread_id) const {
    float* const ring = frame.at(scratch) + thread_id * scratch_size();
    const WindowAxis& y = window().y;
    const int64_t row_size = window().output_row_size();
    float* const filtered = ring + ring_size();
    int64_t expanded = 0;
    for (int64_t top = begin; top < end; top += rows_at_once) {
      const int64_t rows = std::min(rows_at_once, end - top);
      const int64_t first = image * y.output + top;
      if (expand) {
        const int64_t origin = top * y.stride - y.pad_begin;
        const int64_t needed = std::min(y.input, origin + (rows - 1) * y.stride + y.kernel);
        expand_rows(frame, image, std::max(expanded, origin), needed, ring, thread_id);
        expanded = std::max(expanded, needed);
      }
      for (int64_t i = 0; i < rows; ++i) {
        const TapRange taps(y, top + i);
        const int64_t highest = std::max<int64_t>(0, (top + i) * y.stride - y.pad_begin);
        filter.run_row(
            frame, taps,
            expand ? kernels::WindowRows{ring, &ring_offsets[highest % ring_rows], taps.count()}
                   : window().rows_under(frame.at(input), first + i, taps),
            filter_epilogue.at(frame, (first + i) * row_size),
            project ? filtered + i * row_size : frame.at(output) + (first + i) * row_size);
      }
      if (project) {
        kernels::Gemm gemm =
            project->rows_of(frame, first * window().x.output, rows * window().x.output);
        gemm.a = filtered;
        project->multiply(kernels, frame, gemm, thread_id);
      }
    }
  }

  void operator()(const Frame& frame) const {
    const int64_t height = window().y.output;
    frame.threads.for_each(window().batch * bands, [&](int64_t task, int thread_id) {
      const int64_t band = task % bands;
      run_band(frame, task / bands, height * band / bands, height * (band + 1) / bands, thread_id);
    });
  }
};

struct Stages {
  std::optional<Convolution> expand;
  std::optional<Convolution> filter;
  std::optional<Convolution> project;
};

std::optional<Stages> match_stages(const Node& node, const Target& target) {
  Stages stages;
  for (const Node& inner : node.body) {
    const auto stage = match_convolution(inner, target);
    if (!stage || stage->rank() != 4 || !stage->constant_filters(target)) return std::nullopt;
    if (&inner != &node.body.back() && !stage->epilogue.residual.empty()) return std::nullopt;
    if (!stages.filter && is_depthwise(*stage, target) && stage->window[0].dilation == 1) {
      stages.filter.emplace(*stage);
    } else if (stages.filter && !stages.project && stage->is_pointwise()) {
      stages.project.emplace(*stage);
    } else if (&inner == &node.body.front() && stage->groups == 1 &&
               !choose_winograd(*stage, target)) {
      stages.expand.emplace(*stage);
    } else {
      return std::nullopt;
    }
  }
  return stages.filter ? std::optional(stages) : std::nullopt;
}

/// Maps that fit the cache gain nothing, and whole maps make better GEMMs.
bool pays(const Stages& stages, const Target& target) {
  const Shape between = stages.expand ? stages.filter->input : target.shape(stages.filter->result);
  return target.builder.options().tune && element_count(between) / between[0] > l2_cache_floats();
}

int64_t bands_for(int64_t tasks, const ImageWindow& window) {
  return std::min(window.y.output, tasks / std::gcd(tasks, window.batch));
}

/// Whether a thread's bands would take so much more than its share of the expanded map that a pass
/// of its own costs less.
bool are_bands_too_thin(int threads, const ImageWindow& window) {
  const WindowAxis& y = window.y;
  const int64_t bands = bands_for(threads, window);
  const int64_t band_rows =
      std::min(y.input, (ceil_div(y.output, bands) - 1) * y.stride + y.kernel);
  const int64_t thread_rows = ceil_div(window.batch * bands, threads) * band_rows;
  return 2 * threads * thread_rows > 5 * window.batch * y.input;
}

void plan_expansion(const Convolution& expand, const Operand& input, ChainAction& action,
                    const Target& target) {
  const ImageWindow& window = action.window();
  const bool runs_whole = are_bands_too_thin(target.threads(), window);
  if (runs_whole) action.input = target.builder.scratch(target.shape(expand.result)).address;
  GemmBatch gemms = direct_gemms(expand, input, runs_whole ? action.input : Address(),
                                 plan_epilogue(expand.epilogue, {}, {}, target), target);
  // The same either way, since results must not depend on the threads.
  gemms.pair_steps(action.rows_at_once * window.x.input, target);
  // emit_gemms() counts those of a paired product.
  if (!runs_whole || !gemms.paired) target.builder.count_executed_flops(gemms.executed_flops());
  if (runs_whole) return emit_gemms(std::move(gemms), target);

  action.ring_rows = (action.rows_at_once - 1) * window.y.stride + window.y.kernel;
  action.ring_offsets = offsets_of({{2, action.ring_rows}, {0, window.input_row_size()}});
  gemms.reserve(action.ring_rows * window.x.input, target);
  action.expand = std::move(gemms);
}

}  // namespace

bool lower_conv_chain(const Node& node, const Target& target) {
  const auto stages = match_stages(node, target);
  if (!stages || !pays(*stages, target)) return false;
  const auto& [expand, filter, project] = *stages;
  PlanBuilder& builder = target.builder;

  const Operand input =
      expand ? direct_input(*expand, target) : builder.input(filter->source, channels_last(4));
  const Convolution& last = project ? *project : *filter;
  const Operand output = builder.output(last.result, channels_last(4));
  const PlannedEpilogue last_epilogue =
      plan_epilogue(last.epilogue, output, {node.inputs[0]}, target);

  ChainAction action{
      .kernels = target.kernels,
      .filter = {*filter, target},
      .filter_epilogue = project ? plan_epilogue(filter->epilogue, {}, {}, target) : last_epilogue,
      .input = input.address,
      .output = output.address};
  const ImageWindow& window = action.window();
  action.rows_at_once =
      ceil_div(kPixelsAtOnce, project ? window.x.output : window.x.input * window.y.stride);
  if (expand) plan_expansion(*expand, input, action, target);
  if (project) {
    const Operand filtered{Layout::dense(project->input, channels_last(4)), input.type};
    action.project = direct_gemms(*project, filtered, output.address, last_epilogue, target);
    action.project->pair_steps(action.rows_at_once * window.x.output, target);
    action.project->reserve(action.rows_at_once * window.x.output, target);
    builder.count_executed_flops(action.project->executed_flops());
  }
  builder.count_executed_flops(2 * element_count(target.shape(filter->result)) * window.y.kernel *
                               window.x.kernel);
  // More bands than threads even out delays, but each band that expands repeats some rows.
  const int64_t tasks_each = action.expand || target.threads() == 1 ? 1 : 3;
  action.bands = bands_for(tasks_each * target.threads(), window);
  action.scratch = builder.scratch({target.threads(), action.scratch_size()}).address;
  builder.emit(std::move(action));
  builder.name_kernel("conv_depth_first");
  return true;
}

}  // namespace pellucid::cpu
