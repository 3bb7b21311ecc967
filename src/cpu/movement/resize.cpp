// Resize and Upsample of one or two axes that are neighbours in memory, from tables made while
// planning. The output has the input's layout. Rows are resized across first, into a ring, and
// those are then combined, so that an input row is resized once however many outputs read it.
// Where that takes scalar loops and the rows become fewer, they are combined first instead.

#include "ops/nn/resize.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "core/system/memory_budget.h"
#include "cpu/lowering.h"
#include "kernels/bytes/bytes.h"

namespace pellucid::cpu {
namespace {

/// What each output along an axis reads, with the same number of taps for all.
struct TapTable {
  int64_t input = 1;
  int64_t output = 1;
  int64_t taps = 1;
  std::vector<int64_t> positions = {0};
  std::vector<float> weights = {1};
};

/// Nothing if an output is extrapolated.
std::optional<TapTable> table_of(const ResizeArguments& how, int axis, int64_t input,
                                 int64_t output) {
  const AxisTaps list = axis_taps(how.sampling, how.axes[axis], input, output);
  TapTable table{input, output, 1, {}, {}};
  for (int64_t i = 0; i < output; ++i) {
    if (list.of(i).empty()) return std::nullopt;
    table.taps = std::max<int64_t>(table.taps, std::ssize(list.of(i)));
  }
  count_table(output, table.taps * (2 * sizeof(int64_t) + sizeof(float)));
  table.positions.reserve(output * table.taps);
  table.weights.reserve(output * table.taps);
  for (int64_t i = 0; i < output; ++i) {
    // The last tap is split to fill the list, since a weight of zero would make NaN of an infinity.
    // Its shares double, as in 1/4, 1/4, 1/2, so that they add up without rounding.
    const std::span<const Tap> taps = list.of(i);
    const int64_t last = std::ssize(taps) - 1;
    for (int64_t k = 0; k < table.taps; ++k) {
      const Tap& tap = taps[std::min(k, last)];
      const int64_t halvings = k < last ? 0 : table.taps - std::max(k, last + 1);
      table.positions.push_back(tap.position);
      table.weights.push_back(
          static_cast<float>(std::ldexp(tap.weight, -static_cast<int>(halvings))));
    }
  }
  return table;
}

/// Both tensors are [planes, down, across, pixel].
struct ResizeAction {
  const kernels::Kernels& kernels;
  int64_t planes = 1;
  int64_t pixel = 1;
  TapTable down;
  /// Its positions count floats.
  TapTable across;
  bool resizes_across = false;
  /// For each of `down`'s taps, where the row is: in the ring if there is one, or else in a plane.
  std::vector<int64_t> row_offsets;
  /// For each thread, input row `y` resized across is row `y % ring_rows`.
  int64_t ring_rows = 0;
  Address rings;
  /// For each thread, a combined input row, if those come first.
  Address combined_rows;
  Address input;
  Address output;

  int64_t input_row() const { return across.input * pixel; }
  int64_t output_row() const { return across.output * pixel; }

  /// For pixels that are shorter than a vector. kTaps and kPixel are 0 where they may be any.
  template <int64_t kTaps, int64_t kPixel>
  void resize_scalars(const float* from, float* to) const {
    const int64_t taps = kTaps > 0 ? kTaps : across.taps;
    const int64_t* position = across.positions.data();
    const float* weight = across.weights.data();
    for (int64_t x = 0; x < across.output; ++x, position += taps, weight += taps) {
      for (int64_t c = 0; c < (kPixel > 0 ? kPixel : pixel); ++c) {
        float sum = kTaps == 1 ? from[position[0] + c] : weight[0] * from[position[0] + c];
        for (int64_t k = 1; k < taps; ++k) sum += weight[k] * from[position[k] + c];
        *to++ = sum;
      }
    }
  }

  template <int64_t kPixel>
  void resize_scalars(const float* from, float* to) const {
    if (across.taps == 1) return resize_scalars<1, kPixel>(from, to);
    if (across.taps == 2) return resize_scalars<2, kPixel>(from, to);
    if (kPixel == 1 && across.taps == 4) return resize_scalars<4, 1>(from, to);
    resize_scalars<0, kPixel>(from, to);
  }

  void resize_across(const float* from, float* to) const {
    if (pixel == 1) return resize_scalars<1>(from, to);
    if (pixel < kernels.lanes) return resize_scalars<0>(from, to);
    for (int64_t x = 0, tap = 0; x < across.output; ++x, tap += across.taps, to += pixel) {
      combine({from, &across.positions[tap], across.taps}, &across.weights[tap], to, pixel);
    }
  }

  void combine(kernels::WindowRows rows, const float* weights, float* to, int64_t length) const {
    if (rows.count == 1) {
      std::memcpy(to, rows.data + rows.offsets[0], length * sizeof(float));
    } else {
      kernels.combine_rows(rows, weights, 0, nullptr, to, length);
    }
  }

  void run_rows(const Frame& frame, int64_t begin, int64_t end, int thread_id) const {
    float* ring = floats_at(frame, rings, thread_id * ring_rows * output_row());
    float* combined = floats_at(frame, combined_rows, thread_id * round_up(input_row(), 16));
    // The input rows that the ring holds.
    int64_t least_held = 0;
    int64_t most_held = -1;
    for (int64_t row = begin, y = begin % down.output, plane = begin / down.output; row < end;
         ++row) {
      const float* from = frame.at(input) + plane * down.input * input_row();
      float* to = frame.at(output) + row * output_row();
      const int64_t tap = y * down.taps;
      const int64_t* sources = &down.positions[tap];
      if (ring != nullptr) {
        const auto [least, most] = std::ranges::minmax(std::span(sources, down.taps));
        for (int64_t source = least; source <= most; ++source) {
          if (source >= least_held && source <= most_held) continue;
          resize_across(from + source * input_row(), ring + source % ring_rows * output_row());
        }
        least_held = least;
        most_held = most;
        from = ring;
      }
      if (combined != nullptr) {
        combine({from, &row_offsets[tap], down.taps}, &down.weights[tap], combined, input_row());
        resize_across(combined, to);
      } else if (ring != nullptr || !resizes_across) {
        combine({from, &row_offsets[tap], down.taps}, &down.weights[tap], to, output_row());
      } else if (row > begin && y > 0 && sources[0] == sources[-1]) {
        std::memcpy(to, to - output_row(), output_row() * sizeof(float));
      } else {
        resize_across(from + sources[0] * input_row(), to);
      }
      if (++y < down.output) continue;
      y = 0;
      ++plane;
      most_held = -1;
    }
  }

  void operator()(const Frame& frame) const {
    frame.threads.for_ranges(
        planes * down.output, ceil_div(kGrain, output_row()),
        [&](int64_t begin, int64_t end, int thread_id) { run_rows(frame, begin, end, thread_id); });
  }
};

/// The same for int8, of which each output has one tap.
void emit_picking(ResizeAction how, const Target& target) {
  target.builder.emit([copy_rows = target.kernels.bytes->copy_rows,
                       how = std::move(how)](const Frame& frame) {
    const int64_t size = how.output_row();
    const std::vector<int64_t>& columns = how.across.positions;
    frame.threads.for_ranges(
        how.planes * how.down.output, ceil_div(4 * kGrain, size),
        [&](int64_t begin, int64_t end, int) {
          const uint8_t* previous = nullptr;
          for (int64_t row = begin; row < end; ++row) {
            const int64_t source =
                row / how.down.output * how.down.input + how.down.positions[row % how.down.output];
            const uint8_t* from = frame.at<uint8_t>(how.input) + source * how.input_row();
            uint8_t* to = frame.at<uint8_t>(how.output) + row * size;
            if (from == std::exchange(previous, from)) {
              std::memcpy(to, to - size, size);
            } else if (how.pixel == 1) {
              for (const int64_t x : columns) *to++ = from[x];
            } else {
              for (size_t x = 0, next = 0; x < columns.size(); x = next) {
                while (next < columns.size() && columns[next] == columns[x]) ++next;
                copy_rows(from + columns[x] * how.pixel, 0, static_cast<int64_t>(next - x),
                          how.pixel, 0, to + x * how.pixel, how.pixel);
              }
            }
          }
        });
  });
}

/// The axes that change, outermost first. Nothing unless they are neighbours in `order`.
std::optional<std::vector<int>> resized_neighbours(const ResizeArguments& how, const Shape& input,
                                                   const Shape& output, const AxisOrder& order) {
  std::vector<int> axes;
  bool ended = false;
  for (const int axis : order) {
    if (changes_nothing(how.axes[axis], input[axis], output[axis])) {
      ended |= !axes.empty() && input[axis] > 1;
    } else if (ended) {
      return std::nullopt;
    } else {
      axes.push_back(axis);
    }
  }
  return axes;
}

void plan_rows(ResizeAction& action, const Target& target) {
  const TapTable& down = action.down;
  const bool combines_rows = action.resizes_across && down.taps > 1;
  const int64_t lanes = target.kernels.lanes;
  if (combines_rows && action.pixel < lanes && down.output < down.input &&
      action.across.input <= lanes * action.across.output) {
    action.combined_rows =
        target.builder.scratch({target.threads(), round_up(action.input_row(), 16)}).address;
  } else if (combines_rows) {
    for (int64_t y = 0; y < down.output; ++y) {
      const auto [least, most] =
          std::ranges::minmax(std::span(down.positions).subspan(y * down.taps, down.taps));
      action.ring_rows = std::max(action.ring_rows, most - least + 1);
    }
    action.rings =
        target.builder.scratch({target.threads(), action.ring_rows, action.output_row()}).address;
  }
  action.row_offsets = down.positions;
  for (int64_t& offset : action.row_offsets) {
    offset = action.ring_rows > 0 ? offset % action.ring_rows * action.output_row()
                                  : offset * action.input_row();
  }
  for (int64_t& position : action.across.positions) position *= action.pixel;
}

}  // namespace

bool lower_resize(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const std::optional<ResizeArguments> how = resize_arguments(node, builder.input_facts(node));
  const bool holds_bytes = builder.fact(node.inputs[0]).type != ElementType::kFloat32;
  if (!how || (holds_bytes && how->sampling.filter != Sampling::Filter::kNearest)) return false;
  const Shape input = target.shape(node.inputs[0]);
  const Shape output = target.shape(node.outputs[0]);
  AxisOrder order = builder.input(node.inputs[0]).order();
  auto axes = resized_neighbours(*how, input, output, order);
  if (!axes) {
    order = row_major(static_cast<int>(input.size()));
    axes = resized_neighbours(*how, input, output, order);
  }
  if (!axes || axes->size() > 2) return false;

  std::vector<TapTable> tables;
  for (const int axis : *axes) {
    std::optional<TapTable> table = table_of(*how, axis, input[axis], output[axis]);
    if (!table || (holds_bytes && table->taps > 1)) return false;
    tables.push_back(std::move(*table));
  }
  const Operand x = builder.input(node.inputs[0], order);
  ResizeAction action{.kernels = target.kernels,
                      .pixel = axes->empty() ? x.size() : x.strides[axes->back()],
                      .input = x.address,
                      .output = builder.output(node.outputs[0], order).address};
  // A single axis is the rows' if they are long enough to be worth a call each.
  action.resizes_across = tables.size() == 2 || (tables.size() == 1 && action.pixel < 64);
  if (action.resizes_across) {
    action.across = std::move(tables.back());
    tables.pop_back();
  }
  if (!tables.empty()) action.down = std::move(tables.back());
  action.planes = x.size() / (action.down.input * action.input_row());
  if (holds_bytes) {
    emit_picking(std::move(action), target);
  } else {
    plan_rows(action, target);
    builder.emit(std::move(action));
  }
  builder.name_kernel("resize");
  return true;
}

}  // namespace pellucid::cpu
