#include "cpu/conv/direct_tiles.h"

#include <algorithm>
#include <utility>

namespace pellucid::cpu {

DirectTiles::DirectTiles(const Convolution& convolution, int64_t pixel_stride, const Target& target)
    : kernels_(target.kernels),
      y_(convolution.window.size() == 2 ? convolution.window.front() : WindowAxis{}),
      x_(convolution.window.back()),
      pixel_stride_(pixel_stride),
      inputs_(convolution.group_inputs()),
      outputs_(convolution.group_outputs()),
      depth_offsets_(offsets_of({{inputs_ * convolution.taps()}, {1}})),
      filters_(target.builder.embed(convolution.constant_filters(target))),
      scratch_size_(kernels_.panel_columns *
                    (std::ssize(depth_offsets_) + outputs_ + std::max(outputs_, inputs_))),
      scratch_(target.builder.scratch({target.threads(), scratch_size_}).address) {}

DirectTiles::Queue::Queue(const DirectTiles& direct, const Frame& frame, const float* images,
                          int64_t group, int thread_id)
    : direct_(direct),
      images_(images + group * direct.inputs_),
      filters_(frame.at(direct.filters_) +
               group * direct.outputs_ * std::ssize(direct.depth_offsets_)),
      scratch_(frame.at(direct.scratch_) + thread_id * direct.scratch_size_) {}

void DirectTiles::Queue::add(const Pixel& pixel) {
  pixels_[count_++] = pixel;
  if (count_ == direct_.kernels_.panel_columns) flush();
}

void DirectTiles::Queue::flush() {
  const int64_t count = std::exchange(count_, 0);
  if (count == 0) return;
  const kernels::Kernels& kernels = direct_.kernels_;
  const WindowAxis& down = direct_.y_;
  const WindowAxis& across = direct_.x_;
  const int64_t inputs = direct_.inputs_;
  const int64_t outputs = direct_.outputs_;
  const int64_t taps = down.kernel * across.kernel;
  const int64_t depth = inputs * taps;
  const int64_t columns = round_up(count, kernels.lanes);
  // The first two have a column for each pixel, the last a row.
  float* const windows = scratch_;
  float* const sums = windows + depth * columns;
  float* const rows = sums + outputs * columns;

  std::fill(rows + count * inputs, rows + columns * inputs, 0.0F);
  for (int64_t tap = 0; tap < taps; ++tap) {
    const int64_t top = tap / across.kernel * down.dilation - down.pad_begin;
    const int64_t left = tap % across.kernel * across.dilation - across.pad_begin;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t y = top + pixels_[i].y * down.stride;
      const int64_t x = left + pixels_[i].x * across.stride;
      if (y >= 0 && y < down.input && x >= 0 && x < across.input) {
        const int64_t place = (pixels_[i].image * down.input + y) * across.input + x;
        std::copy_n(images_ + place * direct_.pixel_stride_, inputs, rows + i * inputs);
      } else {
        std::fill_n(rows + i * inputs, inputs, 0.0F);
      }
    }
    kernels.transpose({rows, inputs}, {windows + tap * columns, taps * columns, inputs, columns});
  }
  kernels.multiply({.a = filters_,
                    .a_stride = depth,
                    .depth_offsets = direct_.depth_offsets_.data(),
                    .depth = depth,
                    .b = windows,
                    .c = {sums, columns, outputs, columns}});
  kernels.transpose({sums, columns}, {rows, outputs, count, outputs});
  for (int64_t i = 0; i < count; ++i) std::copy_n(rows + i * outputs, outputs, pixels_[i].sums);
}

}  // namespace pellucid::cpu
