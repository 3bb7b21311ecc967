#include "cpu/indexing/index_loops.h"

#include <cstring>

#include "cpu/typed/extremes.h"

namespace pellucid::cpu {
namespace {

/// Brings an index into [0, size), if it is in range.
bool resolve(int64_t& index, int64_t size) {
  if (static_cast<uint64_t>(index) < static_cast<uint64_t>(size)) [[likely]] {
    return true;
  }
  if (index >= 0 || index < -size) return false;
  index += size;
  return true;
}

template <typename T, typename Index>
bool pick(const void* data, int64_t step, IndexedAxis axis, const void* indices, int64_t count,
          void* output) {
  const auto* x = static_cast<const T*>(data);
  auto* y = static_cast<T*>(output);
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; ++i) {
    int64_t index = static_cast<const Index*>(indices)[i];
    if (!resolve(index, axis.size)) return false;
    y[i] = x[i * step + index * axis.stride];
  }
  return true;
}

template <typename Index>
bool find_offsets(const void* indices, std::span<const IndexedAxis> axes, int64_t step,
                  int64_t count, int64_t* offsets) {
  const auto* tuples = static_cast<const Index*>(indices);
  const int64_t rank = std::ssize(axes);
  for (int64_t k = 0; k < rank; ++k) {
    const IndexedAxis axis = axes[k];
    for (int64_t i = 0; i < count; ++i) {
      int64_t index = tuples[i * rank + k];
      if (!resolve(index, axis.size)) return false;
      offsets[i] = (k == 0 ? i * step : offsets[i]) + index * axis.stride;
    }
  }
  return true;
}

template <typename T, bool kReads>
void move_blocks(const void* source, std::span<const int64_t> offsets, int64_t length,
                 void* target) {
  const auto* from = static_cast<const T*>(source);
  auto* to = static_cast<T*>(target);
  const auto move_all = [&](int64_t elements) {
    int64_t next = 0;
    for (const int64_t offset : offsets) {
      std::memcpy(to + (kReads ? next : offset), from + (kReads ? offset : next),
                  elements * sizeof(T));
      next += elements;
    }
  };
  // A copy of a known size is no call.
  switch (length) {
    case 1:
      return move_all(1);
    case 2:
      return move_all(2);
    case 3:
      return move_all(3);
    case 4:
      return move_all(4);
    default:
      return move_all(length);
  }
}

template <typename T, const auto& kCombine>
void combine_blocks(const void* source, std::span<const int64_t> offsets, int64_t length,
                    void* target) {
  const auto* __restrict from = static_cast<const T*>(source);
  auto* __restrict to = static_cast<T*>(target);
  if (length == 1) {
    for (const int64_t offset : offsets) to[offset] = kCombine(to[offset], *from++);
    return;
  }
  for (const int64_t offset : offsets) {
    for (int64_t i = 0; i < length; ++i) to[offset + i] = kCombine(to[offset + i], from[i]);
    from += length;
  }
}

}  // namespace

PickLoop pick_loop(ElementType type, ElementType index_type) {
  PickLoop loop = nullptr;
  visit_width(type, [&]<typename T>(T) {
    loop = index_type == ElementType::kInt32 ? pick<T, int32_t> : pick<T, int64_t>;
  });
  return loop;
}

OffsetLoop offset_loop(ElementType index_type) {
  return index_type == ElementType::kInt32 ? find_offsets<int32_t> : find_offsets<int64_t>;
}

BlockLoop block_reading_loop(ElementType type) {
  BlockLoop loop = nullptr;
  visit_width(type, [&]<typename T>(T) { loop = move_blocks<T, true>; });
  return loop;
}

BlockLoop block_updating_loop(Update update, ElementType type) {
  constexpr Types<float, double, int64_t, int32_t> kCombined;
  BlockLoop loop = nullptr;
  if (update == Update::kReplace) {
    visit_width(type, [&]<typename T>(T) { loop = move_blocks<T, false>; });
  } else if (kCombined.kSet.contains(type)) {
    visit_type(kCombined, type, [&]<typename T>(T) {
      loop = update == Update::kSum       ? combine_blocks<T, kAdd>
             : update == Update::kProduct ? combine_blocks<T, kMultiply>
             : update == Update::kLargest ? combine_blocks<T, kBranchlessMaximum>
                                          : combine_blocks<T, kBranchlessMinimum>;
    });
  }
  return loop;
}

}  // namespace pellucid::cpu
