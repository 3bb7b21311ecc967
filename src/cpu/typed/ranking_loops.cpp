// The positions of the extremes along an axis.

#include <algorithm>
#include <array>
#include <cstdlib>

#include "cpu/typed/axis_loops.h"
#include "ops/math/arithmetic.h"

namespace pellucid::cpu {
namespace {

constexpr Types<float, double, int64_t, int32_t> kRanked;

// Whether a comes before b. There are no branches, so that they work on vectors.

constexpr auto kNanThenLargest = [](auto a, auto b) -> bool { return !(a <= b) & !is_nan(b); };
constexpr auto kNanThenSmallest = [](auto a, auto b) -> bool { return !(a >= b) & !is_nan(b); };
constexpr auto kSmallestThenNan = [](auto a, auto b) -> bool { return kNanThenLargest(b, a); };

/// An integer as wide as T, which lets a vector of these go with one of those.
template <typename T>
using IntegerLike = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

/// Calls `take(position)` for each element from `first` on that comes before `bound`, which `take`
/// may change. Few do, so whole blocks are tested first.
template <const auto& kBefore, typename T, typename Take>
void for_each_before(const T* x, int64_t first, int64_t length, const T& bound, const Take& take) {
  constexpr int64_t kBlock = 32;
  while (first < length) {
    const T held = bound;
    for (; first + kBlock <= length; first += kBlock) {
      IntegerLike<T> any = 0;
#pragma GCC unroll 8
      for (int64_t i = 0; i < kBlock; ++i) any |= kBefore(x[first + i], held) ? -1 : 0;
      if (any != 0) break;
    }
    for (const int64_t end = std::min(first + kBlock, length); first < end; ++first) {
      if (kBefore(x[first], bound)) take(first);
    }
  }
}

template <typename T, const auto& kBefore>
void find_positions(const Lines& lines, void* results) {
  const auto [data, count, length, stride, step] = lines;
  const auto* x = static_cast<const T*>(data);
  auto* y = static_cast<int64_t*>(results);
  constexpr int64_t kLongLine = 256;
  if (step == 1 && length >= kLongLine) {
    for (int64_t i = 0; i < count; ++i, x += stride) {
      T best = x[0];
      y[i] = 0;
      for_each_before<kBefore>(x, 1, length, best, [&](int64_t position) {
        best = x[position];
        y[i] = position;
      });
    }
    return;
  }

  // Vectors go across the lines, few enough at a time to stay in the first-level cache.
  constexpr int64_t kMostAtOnce = 1024;
  const int64_t at_once = std::abs(step) == 1 ? 32 : kMostAtOnce;
  std::array<T, kMostAtOnce> best;
  std::array<IntegerLike<T>, kMostAtOnce> positions;
  for (int64_t first = 0; first < count; first += at_once) {
    const int64_t width = std::min(at_once, count - first);
    for (int64_t i = 0; i < width; ++i) {
      best[i] = x[(first + i) * stride];
      positions[i] = 0;
    }
    for (IntegerLike<T> k = 1; k < length; ++k) {
      const T* next = x + first * stride + k * step;
      for (int64_t i = 0; i < width; ++i) {
        const T value = next[i * stride];
        const T held = best[i];
        const IntegerLike<T> wins = kBefore(value, held) ? -1 : 0;
        positions[i] = std::max(positions[i], k & wins);
        best[i] = wins != 0 ? value : held;
      }
    }
    for (int64_t i = 0; i < width; ++i) {
      y[first + i] = step < 0 ? length - 1 - positions[i] : positions[i];
    }
  }
}

/// The leading elements of a line so far: sorted if they are few, and else a heap.
template <typename T, const auto& kBefore>
class Leaders {
 public:
  struct Entry {
    T value;
    int64_t position;
  };

  /// Starts with the first `count` of `x`.
  Leaders(const T* x, int64_t count, Entry* room) : entries_(room), count_(count) {
    if (is_sorted()) {
      for (int64_t i = 0; i < count; ++i) insert({x[i], i}, i);
    } else {
      for (int64_t i = count; i-- > 0;) sift({x[i], i}, i, count);
    }
  }

  T last() const { return entries_[is_sorted() ? count_ - 1 : 0].value; }

  void replace_last(Entry entry) {
    is_sorted() ? insert(entry, count_ - 1) : sift(entry, 0, count_);
  }

  void write(T* values, int64_t* positions) {
    for (int64_t i = count_; i-- > 0;) {
      const Entry entry = entries_[is_sorted() ? i : 0];
      values[i] = entry.value;
      positions[i] = entry.position;
      if (!is_sorted()) sift(entries_[i], 0, i);
    }
  }

 private:
  bool is_sorted() const { return count_ <= 16; }

  static bool leads(const Entry& a, const Entry& b) {
    const bool is_before = kBefore(a.value, b.value);
    const bool is_after = kBefore(b.value, a.value);
    return is_before | (!is_after & (a.position < b.position));
  }

  /// `entry` has the highest position yet.
  void insert(Entry entry, int64_t place) {
    for (; place > 0 && kBefore(entry.value, entries_[place - 1].value); --place) {
      entries_[place] = entries_[place - 1];
    }
    entries_[place] = entry;
  }

  /// Puts `entry` at or below `place` in a heap of `size`, whose root is the last in rank.
  void sift(Entry entry, int64_t place, int64_t size) {
    for (int64_t child = 2 * place + 1; child < size; child = 2 * place + 1) {
      if (child + 1 < size) child += leads(entries_[child], entries_[child + 1]) ? 1 : 0;
      if (!leads(entry, entries_[child])) break;
      entries_[place] = entries_[child];
      place = child;
    }
    entries_[place] = entry;
  }

  Entry* entries_;
  int64_t count_;
};

template <typename T, const auto& kBefore>
void find_top(const Lines& lines, int64_t k, int64_t* room, void* values, int64_t* positions) {
  using Top = Leaders<T, kBefore>;
  static_assert(sizeof(typename Top::Entry) == 2 * sizeof(int64_t));
  for (int64_t i = 0; i < lines.count; ++i) {
    const T* x = static_cast<const T*>(lines.data) + i * lines.stride;
    Top top(x, k, reinterpret_cast<typename Top::Entry*>(room));
    T bound = top.last();
    for_each_before<kBefore>(x, k, lines.length, bound, [&](int64_t position) {
      top.replace_last({x[position], position});
      bound = top.last();
    });
    top.write(static_cast<T*>(values) + i * k, positions + i * k);
  }
}

}  // namespace

LineLoop position_loop(bool largest, ElementType type) {
  if (!kRanked.kSet.contains(type)) return nullptr;
  LineLoop loop = nullptr;
  visit_type(kRanked, type, [&]<typename T>(T) {
    loop = largest ? find_positions<T, kNanThenLargest> : find_positions<T, kNanThenSmallest>;
  });
  return loop;
}

TopLoop top_loop(bool largest, ElementType type) {
  if (!kRanked.kSet.contains(type)) return nullptr;
  TopLoop loop = nullptr;
  visit_type(kRanked, type, [&]<typename T>(T) {
    loop = largest ? find_top<T, kNanThenLargest> : find_top<T, kSmallestThenNan>;
  });
  return loop;
}

}  // namespace pellucid::cpu
