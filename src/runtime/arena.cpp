#include "runtime/arena.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "core/memory.h"

namespace pellucid {
namespace {

/// The regions taken at each moment. Moments are grouped in pages, so that placing a block looks
/// only at its neighbours in time.
class Timeline {
 public:
  explicit Timeline(int last_moment) : pages_(last_moment / kPage + 1) {}

  /// Takes the smallest gap that holds `block`, or else the space above everything.
  size_t place(const Lifetime& block) {
    const auto pages = std::span(pages_).subspan(block.first / kPage,
                                                 block.last / kPage - block.first / kPage + 1);
    taken_.clear();
    for (const auto& page : pages) {
      for (const auto& [offset, other] : page) {
        if (other.first <= block.last && block.first <= other.last) {
          taken_.emplace_back(offset, offset + other.bytes);
        }
      }
    }
    std::ranges::sort(taken_);

    constexpr size_t kNone = std::numeric_limits<size_t>::max();
    size_t best = kNone;
    size_t best_gap = kNone;
    size_t top = 0;
    for (const auto& [begin, end] : taken_) {
      if (begin >= top + block.bytes && begin - top < best_gap) {
        best = top;
        best_gap = begin - top;
      }
      top = std::max(top, end);
    }
    if (best == kNone) best = top;
    for (auto& page : pages) page.emplace_back(best, block);
    return best;
  }

 private:
  static constexpr int kPage = 32;

  std::vector<std::vector<std::pair<size_t, Lifetime>>> pages_;
  std::vector<std::pair<size_t, size_t>> taken_;
};

}  // namespace

ArenaLayout lay_out_arena(std::span<const Lifetime> blocks) {
  ArenaLayout layout{std::vector<size_t>(blocks.size())};
  if (blocks.empty()) return layout;

  // Largest first: small blocks then fill the gaps.
  std::vector<size_t> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::ranges::greater(),
                           [&](size_t i) { return blocks[i].bytes; });

  Timeline timeline(std::ranges::max(blocks, {}, &Lifetime::last).last);
  for (const size_t i : order) {
    Lifetime block = blocks[i];
    block.bytes = (block.bytes + kAlignment - 1) / kAlignment * kAlignment;
    layout.offsets[i] = timeline.place(block);
    layout.bytes = std::max(layout.bytes, layout.offsets[i] + block.bytes);
  }
  return layout;
}

}  // namespace pellucid
