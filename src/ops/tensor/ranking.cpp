#include "ops/tensor/ranking.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <string>

#include "core/system/memory_budget.h"
#include "ops/math/arithmetic.h"

namespace pellucid {
namespace {

template <typename T>
uint64_t order_key(T value) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    if (is_nan(value)) return kTop<uint64_t>;
    const auto bits = std::bit_cast<uint64_t>(static_cast<double>(value));
    const uint64_t magnitude = bits & ~kSign;
    // Negates the magnitude of a negative number without a branch, which signs would mispredict.
    const uint64_t negative = 0 - (bits >> 63);
    return kSign + ((magnitude ^ negative) - negative);
  } else {
    return static_cast<uint64_t>(value) ^ (std::is_signed_v<T> ? kSign : 0);
  }
}

/// For each of `count` items, the number of distinct ones that are less.
template <typename Less>
std::vector<uint64_t> dense_ranks(int64_t count, Less less) {
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), less);
  std::vector<uint64_t> ranks(count);
  for (int64_t i = 1; i < count; ++i) {
    ranks[order[i]] = ranks[order[i - 1]] + (less(order[i - 1], order[i]) ? 1 : 0);
  }
  return ranks;
}

}  // namespace

std::vector<uint64_t> order_keys(const Tensor& tensor) {
  if (tensor.type() == ElementType::kString) {
    const std::span<const std::string> texts = tensor.values<std::string>();
    return dense_ranks(tensor.size(), [&](int64_t a, int64_t b) { return texts[a] < texts[b]; });
  }
  if (kHalfTypes.kSet.contains(tensor.type()))
    return order_keys(convert(tensor, ElementType::kFloat32));
  std::vector<uint64_t> keys(tensor.size());
  visit_type(kNumbers + kBools, tensor.type(), [&]<typename T>(T) {
    const T* value = tensor.values<T>().data();
    for (uint64_t& key : keys) key = order_key(*value++);
  });
  return keys;
}

std::span<const SmallestKeys::Entry> SmallestKeys::of(const uint64_t* line, int64_t length,
                                                      int64_t stride) {
  constexpr int64_t kMostInserted = 16;
  if (count_ <= kMostInserted) {
    find_by_insertion(line, length, stride);
  } else {
    find_by_halving(line, length, stride);
  }
  return candidates_;
}

void SmallestKeys::find_by_insertion(const uint64_t* line, int64_t length, int64_t stride) {
  candidates_.resize(count_);
  const auto insert = [&](int64_t i, int64_t place) {
    const uint64_t key = line[i * stride];
    for (; place > 0 && key < candidates_[place - 1].key; --place)
      candidates_[place] = candidates_[place - 1];
    candidates_[place] = {key, i};
  };
  for (int64_t i = 0; i < count_; ++i) insert(i, i);
  for (int64_t i = count_; i < length; ++i) {
    if (line[i * stride] < candidates_.back().key) insert(i, count_ - 1);
  }
}

void SmallestKeys::find_by_halving(const uint64_t* line, int64_t length, int64_t stride) {
  const auto before = [](const Entry& a, const Entry& b) {
    return a.key != b.key ? a.key < b.key : a.position < b.position;
  };
  const auto keep_smallest = [&] {
    std::nth_element(candidates_.begin(), candidates_.begin() + count_ - 1, candidates_.end(),
                     before);
    candidates_.resize(count_);
    return candidates_.back().key;
  };
  // Whenever the candidates have doubled, the worse half goes, and the bound that admits more
  // drops.
  const int64_t capacity = 2 * count_;
  candidates_.clear();
  int64_t i = 0;
  for (; i < std::min(length, capacity); ++i) candidates_.push_back({line[i * stride], i});
  uint64_t bound = keep_smallest();
  for (; i < length; ++i) {
    if (line[i * stride] >= bound) continue;
    candidates_.push_back({line[i * stride], i});
    if (std::ssize(candidates_) == capacity) bound = keep_smallest();
  }
  if (std::ssize(candidates_) > count_) keep_smallest();
  std::sort(candidates_.begin(), candidates_.end(), before);
}

DistinctRows distinct_rows(std::span<const uint64_t> keys, int64_t rows, bool sorted) {
  if (rows == 0) return {};
  // Rows without elements take no memory until here. Each gets an entry in up to six tables.
  count_table(rows, 6 * sizeof(int64_t));
  const int64_t width = std::ssize(keys) / rows;
  const std::vector<uint64_t> ranks = dense_ranks(rows, [&](int64_t a, int64_t b) {
    return std::ranges::lexicographical_compare(keys.subspan(a * width, width),
                                                keys.subspan(b * width, width));
  });
  const size_t count = *std::ranges::max_element(ranks) + 1;

  constexpr int64_t kUnseen = -1;
  std::vector<int64_t> places(count, kUnseen);
  DistinctRows result{std::vector<int64_t>(count), std::vector<int64_t>(count),
                      std::vector<int64_t>(rows)};
  int64_t seen = 0;
  for (int64_t row = 0; row < rows; ++row) {
    int64_t& place = places[ranks[row]];
    if (place == kUnseen) {
      place = sorted ? static_cast<int64_t>(ranks[row]) : seen++;
      result.firsts[place] = row;
    }
    ++result.counts[place];
    result.inverse[row] = place;
  }
  return result;
}

}  // namespace pellucid
