#include "cpu/conv/direct_tiles.h"

#include <algorithm>
#include <array>
#include <utility>

namespace pellucid::cpu {
namespace {

constexpr int64_t kTaps = 9;

}  // namespace

DirectTiles::DirectTiles(const Convolution& convolution, const kernels::Winograd& winograd,
                         const Target& target)
    : kernels_(target.kernels),
      winograd_(winograd),
      output_channels_(convolution.output_channels),
      depth_offsets_(offsets_of({{convolution.input_channels() * kTaps}, {1}})),
      filters_(target.builder.embed(convolution.constant_filters(target))),
      scratch_size_(kernels_.panel_columns *
                    (std::ssize(depth_offsets_) + output_channels_ +
                     std::max(output_channels_, convolution.input_channels()))),
      scratch_(target.builder.scratch({target.threads(), scratch_size_}).address) {}

void DirectTiles::run(const Frame& frame, const kernels::WinogradInput& input,
                      const kernels::WinogradTiles& tiles, int thread_id) const {
  const int64_t side = winograd_.tile;
  if (std::none_of(tiles.is_direct, tiles.is_direct + tiles.count, std::identity())) return;
  std::array<Pixel, kernels::kMostPanelColumns> pixels;
  int64_t count = 0;
  const auto flush = [&] {
    convolve(frame, input, std::span(pixels).first(std::exchange(count, 0)),
             frame.at(scratch_) + thread_id * scratch_size_);
  };
  for (int64_t i = 0; i < tiles.count; ++i) {
    const int64_t row = (tiles.first + i) / tiles.across;
    const int64_t column = (tiles.first + i) % tiles.across;
    for (int64_t place = 0; tiles.is_direct[i] && place < side * side; ++place) {
      pixels[count++] = {
          .image = row / tiles.down,
          .top = (row % tiles.down * side + place / side) * winograd_.stride - input.pad_top,
          .left = (column * side + place % side) * winograd_.stride - input.pad_left,
          .sums = tiles.data + place * tiles.position_stride + i * tiles.tile_stride};
      if (count == kernels_.panel_columns) flush();
    }
  }
  if (count > 0) flush();
}

void DirectTiles::convolve(const Frame& frame, const kernels::WinogradInput& input,
                           std::span<const Pixel> pixels, float* scratch) const {
  const auto [height, width, channels] = input.size;
  const int64_t depth = std::ssize(depth_offsets_);
  const int64_t count = std::ssize(pixels);
  const int64_t columns = round_up(count, kernels_.lanes);
  // The first two have a column for each pixel, the last a row.
  float* const windows = scratch;
  float* const sums = windows + depth * columns;
  float* const rows = sums + output_channels_ * columns;

  std::fill(rows + count * channels, rows + columns * channels, 0.0F);
  for (int64_t tap = 0; tap < kTaps; ++tap) {
    for (int64_t i = 0; i < count; ++i) {
      const int64_t y = pixels[i].top + tap / 3;
      const int64_t x = pixels[i].left + tap % 3;
      const bool inside = y >= 0 && y < height && x >= 0 && x < width;
      std::copy_n(inside ? input.data + ((pixels[i].image * height + y) * width + x) * channels
                         : input.zeros,
                  channels, rows + i * channels);
    }
    kernels_.transpose({rows, channels},
                       {windows + tap * columns, kTaps * columns, channels, columns});
  }
  kernels_.multiply({.a = frame.at(filters_),
                     .a_stride = depth,
                     .depth_offsets = depth_offsets_.data(),
                     .depth = depth,
                     .b = windows,
                     .c = {sums, columns, output_channels_, columns}});
  kernels_.transpose({sums, columns}, {rows, output_channels_, count, output_channels_});
  for (int64_t i = 0; i < count; ++i) {
    std::copy_n(rows + i * output_channels_, output_channels_, pixels[i].sums);
  }
}

}  // namespace pellucid::cpu
