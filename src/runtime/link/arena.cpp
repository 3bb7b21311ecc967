#include "runtime/link/arena.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "core/system/memory.h"

namespace pellucid {
namespace {

/// The regions taken at each moment. Moments are grouped in pages, so that placing a block looks
/// only at its neighbours in time.
class Timeline {
 public:
  explicit Timeline(int last_moment) : pages_(last_moment / kPage + 1) {}

  /// Takes the smallest gap that holds `block`, or else the space above everything.
  size_t place(const Lifetime& block) {
    const int first_page = block.first / kPage;
    const int last_page = block.last / kPage;
    taken_.clear();
    size_t crowded_top = 0;
    for (int i = first_page; i <= last_page; ++i) {
      const Page& page = pages_[i];
      if (page.is_crowded()) {
        crowded_top = std::max(crowded_top, page.top);
        continue;
      }
      for (const auto& [offset, other] : page.blocks) {
        // A neighbour counts in the first page that the two share.
        if (other.first <= block.last && block.first <= other.last &&
            std::max(other.first, block.first) / kPage == i) {
          taken_.emplace_back(offset, offset + other.bytes);
        }
      }
    }

    const size_t offset = smallest_gap(block.bytes, crowded_top);
    for (int i = first_page; i <= last_page; ++i) {
      Page& page = pages_[i];
      page.top = std::max(page.top, offset + block.bytes);
      if (!page.is_crowded()) page.blocks.emplace_back(offset, block);
    }
    return offset;
  }

 private:
  static constexpr int kPage = 32;

  struct Page {
    /// Searching for gaps among thousands of blocks would take quadratic time.
    bool is_crowded() const { return blocks.size() >= 512; }

    std::vector<std::pair<size_t, Lifetime>> blocks;
    size_t top = 0;
  };

  size_t smallest_gap(size_t bytes, size_t top) {
    constexpr size_t kNone = std::numeric_limits<size_t>::max();
    size_t best = kNone;
    size_t best_gap = kNone;
    std::ranges::sort(taken_);
    for (const auto& [begin, end] : taken_) {
      if (begin >= top + bytes && begin - top < best_gap) {
        best = top;
        best_gap = begin - top;
      }
      top = std::max(top, end);
    }
    return best == kNone ? top : best;
  }

  std::vector<Page> pages_;
  std::vector<std::pair<size_t, size_t>> taken_;
};

/// The longest life with which a block still shares its place. Placing one takes time in proportion
/// to its life, so a graph in which most values live long would take quadratic time.
int longest_shared_life(std::span<const Lifetime> blocks) {
  constexpr int kLong = 4096;
  int64_t total = 0;
  for (const Lifetime& block : blocks) total += block.last - block.first;
  return total / std::ssize(blocks) > kLong ? kLong : std::numeric_limits<int>::max();
}

size_t aligned_size(size_t bytes) { return (bytes + kAlignment - 1) / kAlignment * kAlignment; }

}  // namespace

ArenaLayout lay_out_arena(std::span<const Lifetime> blocks) {
  ArenaLayout layout{std::vector<size_t>(blocks.size())};
  if (blocks.empty()) return layout;

  // Largest first: small blocks then fill the gaps.
  std::vector<size_t> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::ranges::greater(),
                           [&](size_t i) { return blocks[i].bytes; });

  const auto own_places =
      std::ranges::stable_partition(order, [&, longest = longest_shared_life(blocks)](size_t i) {
        return blocks[i].last - blocks[i].first <= longest;
      });

  Timeline timeline(std::ranges::max(blocks, {}, &Lifetime::last).last);
  for (const size_t i : std::span(order.begin(), own_places.begin())) {
    Lifetime block = blocks[i];
    block.bytes = aligned_size(block.bytes);
    layout.offsets[i] = timeline.place(block);
    layout.bytes = std::max(layout.bytes, layout.offsets[i] + block.bytes);
  }
  for (const size_t i : own_places) {
    layout.offsets[i] = layout.bytes;
    layout.bytes += aligned_size(blocks[i].bytes);
  }
  return layout;
}

}  // namespace pellucid
