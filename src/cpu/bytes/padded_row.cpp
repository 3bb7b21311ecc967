#include "cpu/bytes/padded_row.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace pellucid::cpu {

PaddedRow::PaddedRow(const ImageWindow& window)
    : x_(window.x),
      channels_(window.channels),
      width_(x_.output + (x_.kernel - 1) * x_.dilation / x_.stride) {
  const int64_t phases = std::min(x_.kernel, x_.stride / std::gcd(x_.stride, x_.dilation));
  for (int64_t tap = 0; tap < phases; ++tap) {
    const int64_t origin = tap * x_.dilation % x_.stride - x_.pad_begin;
    const auto pixels_before = [&](int64_t limit) {
      return std::min(width_, ceil_div(std::max<int64_t>(0, limit - origin), x_.stride));
    };
    phases_.push_back({origin, pixels_before(0), pixels_before(x_.input)});
  }
}

int64_t PaddedRow::offset_of(int64_t tap) const {
  return tap % std::ssize(phases_) * phase_size() + tap * x_.dilation / x_.stride * channels_;
}

void PaddedRow::pad(uint8_t zero, uint8_t* to) const {
  for (const auto [origin, begin, end] : phases_) {
    std::memset(to, zero, begin * channels_);
    std::memset(to + end * channels_, zero, (width_ - end) * channels_);
    to += phase_size();
  }
}

void PaddedRow::fill(const kernels::ByteKernels& kernels, const uint8_t* from, uint8_t flip,
                     uint8_t* to) const {
  for (const auto [origin, begin, end] : phases_) {
    if (begin < end) {
      kernels.copy_rows(from + (origin + begin * x_.stride) * channels_, x_.stride * channels_,
                        end - begin, channels_, flip, to + begin * channels_, channels_);
    }
    to += phase_size();
  }
}

}  // namespace pellucid::cpu
