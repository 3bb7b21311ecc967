#include "cpu/conv/image_window.h"

#include <algorithm>

#include "core/system/memory_budget.h"
#include "core/tensor/shape.h"

namespace pellucid::cpu {

TapRange::TapRange(const WindowAxis& axis, int64_t output, int64_t least, int64_t limit) {
  const int64_t origin = output * axis.stride - axis.pad_begin;
  const auto taps_before = [&](int64_t position) {
    return std::min(axis.kernel, ceil_div(std::max<int64_t>(0, position - origin), axis.dilation));
  };
  begin = taps_before(least);
  end = taps_before(limit);
}

ImageWindow::ImageWindow(const Shape& input, std::span<const WindowAxis> axes, int64_t input_stride,
                         int64_t output_stride)
    : batch(input[0]),
      channels(input[1]),
      input_pixel(input_stride),
      output_pixel(output_stride),
      y(axes.size() == 2 ? axes.front() : WindowAxis{}),
      x(axes.back()) {
  count_table(std::min(y.kernel, y.input), 2 * sizeof(int64_t));
  for (int64_t k = 0; k < y.kernel && k * y.dilation < y.input; ++k) {
    row_offsets.push_back(k * y.dilation * input_row_size());
  }
}

kernels::RowWindow ImageWindow::row_window() const {
  return {channels,
          x.input,
          x.output,
          x.kernel,
          x.stride,
          x.dilation,
          x.pad_begin,
          input_pixel - channels,
          output_pixel - channels};
}

kernels::WindowRows ImageWindow::rows_under(const float* images, int64_t row,
                                            const TapRange& taps) const {
  if (taps.count() == 0) return {images};
  return {images + first_row_under(row, taps) * input_row_size(), row_offsets.data(), taps.count()};
}

int64_t ImageWindow::first_row_under(int64_t row, const TapRange& taps) const {
  return row / y.output * y.input + row % y.output * y.stride - y.pad_begin +
         taps.begin * y.dilation;
}

bool ImageWindow::always_meets_input() const {
  for (const WindowAxis& axis : {y, x}) {
    for (int64_t i = 0; i < axis.output; ++i) {
      if (TapRange(axis, i).count() == 0) return false;
    }
  }
  return true;
}

std::vector<float> average_counts(const WindowAxis& axis, bool counts_padding) {
  count_table(axis.output, sizeof(float));
  std::vector<float> counts(axis.output);
  for (int64_t i = 0; i < axis.output; ++i) {
    const TapRange taps = counts_padding
                              ? TapRange(axis, i, -axis.pad_begin, axis.input + axis.pad_end)
                              : TapRange(axis, i);
    counts[i] = static_cast<float>(taps.count());
  }
  return counts;
}

}  // namespace pellucid::cpu
