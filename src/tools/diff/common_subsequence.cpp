#include "tools/diff/common_subsequence.h"

#include <algorithm>
#include <cstdint>
#include <unordered_map>

namespace pellucid {
namespace {

/// The time for each item is at worst proportional to this.
constexpr int64_t kMostEditsAhead = 256;

/// Shared by the items that are equal.
struct Occurrences {
  size_t in_first = 0;
  size_t in_second = 0;
  size_t last_in_second = 0;
};

struct Item {
  const Occurrences* kind;
  size_t position;
};

using Items = std::span<const Item>;

/// The longest run of `matches`, which rise in `first`, that rises in `second` too.
std::vector<MatchedPair> longest_rising(const std::vector<MatchedPair>& matches) {
  std::vector<size_t> ends;  // Of the best run of each length.
  std::vector<size_t> previous(matches.size());
  for (size_t index = 0; index < matches.size(); ++index) {
    const auto place = std::ranges::lower_bound(ends, matches[index].second, {},
                                                [&](size_t end) { return matches[end].second; });
    if (place != ends.begin()) previous[index] = *(place - 1);
    if (place == ends.end()) {
      ends.push_back(index);
    } else {
      *place = index;
    }
  }
  std::vector<MatchedPair> run(ends.size());
  size_t index = ends.empty() ? 0 : ends.back();
  for (size_t length = run.size(); length-- > 0; index = previous[index]) {
    run[length] = matches[index];
  }
  return run;
}

/// Myers's greedy search. A point is `x` items into the first sequence and `y` into the second.
class EditSearch {
 public:
  EditSearch(Items first, Items second) : first_(first), second_(second) {}

  /// Adds the matches on the way to the furthest point within kMostEditsAhead, and returns it.
  MatchedPair advance(std::vector<MatchedPair>& matches) {
    int64_t best = 0;
    for (int64_t edits = 0; edits <= kMostEditsAhead; ++edits) {
      for (int64_t diagonal = -edits; diagonal <= edits; diagonal += 2) {
        extend(edits, diagonal);
        if (paths_.back().progress() > paths_[best].progress()) best = std::ssize(paths_) - 1;
      }
      if (paths_[best].progress() == std::ssize(first_) + std::ssize(second_)) break;
    }
    const auto start = std::ssize(matches);
    for (int64_t index = best; index >= 0; index = paths_[index].parent) {
      const Path& path = paths_[index];
      for (int64_t back = 1; back <= path.equal; ++back) {
        matches.push_back({first_[path.x - back].position, second_[path.y - back].position});
      }
    }
    std::reverse(matches.begin() + start, matches.end());
    return {static_cast<size_t>(paths_[best].x), static_cast<size_t>(paths_[best].y)};
  }

 private:
  /// Its parent, one edit, and then `equal` matches up to (x, y). `x` is -1 where there is none.
  struct Path {
    int64_t x = -1;
    int64_t y = 0;
    int64_t equal = 0;
    int64_t parent = -1;

    int64_t progress() const { return x + y; }
  };

  void extend(int64_t edits, int64_t diagonal) {
    Path path;
    if (edits == 0) path.x = 0;
    const auto consider = [&](int64_t parent, int64_t step_x) {
      const int64_t x = paths_[parent].x + step_x;
      const int64_t y = x - diagonal;
      if (paths_[parent].x >= 0 && x > path.x && x <= std::ssize(first_) &&
          y <= std::ssize(second_)) {
        path = {.x = x, .y = y, .parent = parent};
      }
    };
    // The round before has `edits` paths, so this one's neighbours lie that far back.
    if (diagonal < edits) consider(std::ssize(paths_) - edits, 0);
    if (diagonal > -edits) consider(std::ssize(paths_) - edits - 1, 1);
    while (path.x >= 0 && path.x < std::ssize(first_) && path.y < std::ssize(second_) &&
           first_[path.x].kind == second_[path.y].kind) {
      ++path.x;
      ++path.y;
      ++path.equal;
    }
    paths_.push_back(path);
  }

  Items first_;
  Items second_;
  /// For each number of edits, the furthest on each diagonal.
  std::vector<Path> paths_;
};

void match_stretch(Items first, Items second, std::vector<MatchedPair>& matches) {
  while (!first.empty() && !second.empty()) {
    const MatchedPair reached = EditSearch(first, second).advance(matches);
    first = first.subspan(reached.first);
    second = second.subspan(reached.second);
  }
}

/// The equal items at equal distances from `begin`, where both stretches have one length.
std::vector<MatchedPair> match_in_place(std::span<const std::string_view> first,
                                        std::span<const std::string_view> second, MatchedPair begin,
                                        MatchedPair end) {
  std::vector<MatchedPair> matches;
  if (end.first - begin.first != end.second - begin.second) return matches;
  for (MatchedPair at = begin; at.first < end.first; ++at.first, ++at.second) {
    if (first[at.first] == second[at.second]) matches.push_back(at);
  }
  return matches;
}

}  // namespace

std::vector<MatchedPair> common_subsequence(std::span<const std::string_view> first,
                                            std::span<const std::string_view> second) {
  std::unordered_map<std::string_view, Occurrences> kinds;
  for (const std::string_view item : first) ++kinds[item].in_first;

  // What the other side lacks cannot match, and would only use up the look ahead.
  std::vector<Item> right;
  for (size_t position = 0; position < second.size(); ++position) {
    const auto found = kinds.find(second[position]);
    if (found == kinds.end()) continue;
    ++found->second.in_second;
    found->second.last_in_second = right.size();
    right.push_back({&found->second, position});
  }
  std::vector<Item> left;
  std::vector<MatchedPair> unique;
  for (size_t position = 0; position < first.size(); ++position) {
    const Occurrences& kind = kinds.at(first[position]);
    if (kind.in_second == 0) continue;
    if (kind.in_first == 1 && kind.in_second == 1) {
      unique.push_back({left.size(), kind.last_in_second});
    }
    left.push_back({&kind, position});
  }

  std::vector<MatchedPair> matches;
  MatchedPair next_item;
  MatchedPair next_position;
  const auto match_up_to = [&](MatchedPair item, MatchedPair position) {
    std::vector<MatchedPair> found;
    match_stretch(Items(left).first(item.first).subspan(next_item.first),
                  Items(right).first(item.second).subspan(next_item.second), found);
    // Among repeats, an item replaced in place is likelier than one added here and one lost there.
    const std::vector<MatchedPair> in_place =
        match_in_place(first, second, next_position, position);
    const std::vector<MatchedPair>& best = in_place.size() >= found.size() ? in_place : found;
    matches.insert(matches.end(), best.begin(), best.end());
    next_item = {item.first + 1, item.second + 1};
    next_position = {position.first + 1, position.second + 1};
  };
  for (const MatchedPair anchor : longest_rising(unique)) {
    const MatchedPair position{left[anchor.first].position, right[anchor.second].position};
    match_up_to(anchor, position);
    matches.push_back(position);
  }
  match_up_to({left.size(), right.size()}, {first.size(), second.size()});
  return matches;
}

}  // namespace pellucid
