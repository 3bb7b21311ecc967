#include "cpu/quantized/integer_input.h"

#include <algorithm>
#include <cstring>

#include "cpu/packed/int8_panels.h"

namespace pellucid::cpu {
namespace {

/// As many bytes as kGrain floats have.
constexpr int64_t kCopyGrain = kGrain * sizeof(float);

IntegerInput room_for(const IntegerInput& input, Layout layout, bool as_signed,
                      const Target& target) {
  const Operand memory = target.builder.scratch(
      {layout.size() + kernels::kInputSlack}, as_signed ? ElementType::kInt8 : ElementType::kUint8);
  return {memory.viewed(std::move(layout)), input.zero_point,
          as_signed == input.is_signed() ? uint8_t{0} : kernels::kSignBit};
}

/// Works line by line, where a line runs along the last axis.
struct PaddingAction {
  const kernels::IntegerGemmKernels& kernels;
  Operand from;
  IntegerInput to;
  std::vector<WindowAxis> window;

  /// Nothing for a line in the padding.
  std::optional<int64_t> source_of(int64_t line) const {
    int64_t offset = 0;
    for (size_t i = window.size() - 1; i-- > 0;) {
      const int64_t size = to.bytes.shape[i + 2];
      const int64_t index = line % size - window[i].pad_begin;
      if (index < 0 || index >= window[i].input) return std::nullopt;
      offset += index * from.strides[i + 2];
      line /= size;
    }
    return offset + line * from.strides[0];
  }

  void operator()(const Frame& frame) const {
    const WindowAxis& x = window.back();
    const int64_t channels = from.shape[1];
    const int64_t length = to.bytes.shape.back() * channels;
    const uint8_t filler = to.zero_byte(frame);
    frame.threads.for_ranges(
        to.bytes.size() / length, ceil_div(kCopyGrain, length),
        [&](int64_t line, int64_t end, int) {
          for (; line < end; ++line) {
            uint8_t* const start = frame.at<uint8_t>(to.bytes.address) + line * length;
            uint8_t* rest = start;
            if (const std::optional<int64_t> source = source_of(line)) {
              rest = std::fill_n(start, x.pad_begin * channels, filler);
              kernels.copy_pixels(frame.at<uint8_t>(from.address) + *source, x.input, channels,
                                  from.strides[1], to.flip, rest);
              rest += x.input * channels;
            }
            std::fill(rest, start + length, filler);
          }
        });
  }
};

}  // namespace

IntegerInput IntegerInput::copied(bool as_signed, const Target& target) const {
  IntegerInput copy = room_for(*this, bytes, as_signed, target);
  target.builder.emit([copy_pixels = integer_gemm_kernels(target.kernels).copy_pixels,
                       from = bytes.address, to = copy.bytes.address, size = bytes.size(),
                       bits = copy.flip](const Frame& frame) {
    frame.threads.for_ranges(size, kCopyGrain, [&](int64_t begin, int64_t end, int) {
      copy_pixels(frame.at<uint8_t>(from) + begin, end - begin, 1, 1, bits,
                  frame.at<uint8_t>(to) + begin);
    });
  });
  return copy;
}

IntegerInput IntegerInput::padded(std::span<const WindowAxis> window, bool as_signed,
                                  const Target& target) const {
  Shape shape = bytes.shape;
  for (size_t i = 0; i < window.size(); ++i)
    shape[i + 2] += window[i].pad_begin + window[i].pad_end;
  IntegerInput copy =
      room_for(*this, Layout::dense(shape, channels_last(bytes.rank())), as_signed, target);
  target.builder.emit(PaddingAction{
      integer_gemm_kernels(target.kernels), bytes, copy, {window.begin(), window.end()}});
  return copy;
}

}  // namespace pellucid::cpu
