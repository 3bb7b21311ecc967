#include "tools/quantize/trade_off.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

namespace pellucid::quantize {
namespace {

/// A form counts as this much slower for each more exact one that its layer has, so that no error
/// is spent on the noise of a timing.
constexpr double kHandicap = 0.015;

/// Another form for one layer, and what that adds.
struct Move {
  size_t layer = 0;
  Form form = Form::kFloat32;
  double time = 0;
  double squared_error = 0;
};

class Mover {
 public:
  explicit Mover(const CostTable& table) : table_(table), neighbours_(table.layers.size()) {
    for (const Border& border : table.borders) {
      neighbours_[border.from].emplace_back(border.to, border.time);
      neighbours_[border.to].emplace_back(border.from, border.time);
    }
  }

  /// Makes the move that `rate` puts highest, unless it rates none above 0.
  template <typename Rate>
  std::optional<Move> move(Choice& choice, const Rate& rate) const {
    std::optional<Move> best;
    double best_rating = 0;
    for (size_t layer = 0; layer < choice.size(); ++layer) {
      const Cost& present = table_.of(layer, choice[layer]);
      const double present_time = time_beside(choice, layer, present);
      for (const Cost& cost : table_.layers[layer]) {
        const Move move{layer, cost.form, time_beside(choice, layer, cost) - present_time,
                        cost.squared_error - present.squared_error};
        if (const double rating = rate(move); rating > best_rating) {
          best = move;
          best_rating = rating;
        }
      }
    }
    if (best) choice[best->layer] = best->form;
    return best;
  }

  /// Single moves cannot start a region, since its first layer pays for two borders. So the descent
  /// starts both from the fastest forms outside regions and from regions wherever they can be.
  Choice fastest() const {
    Choice without_regions = descent_from(false);
    Choice with_regions = descent_from(true);
    return table_.time(with_regions) < table_.time(without_regions) ? with_regions
                                                                    : without_regions;
  }

 private:
  double handicapped_time(size_t layer, const Cost& cost) const {
    const auto more_exact = static_cast<double>(&cost - table_.layers[layer].data());
    return cost.time * (1 + kHandicap * more_exact);
  }

  double time_beside(const Choice& choice, size_t layer, const Cost& cost) const {
    double time = handicapped_time(layer, cost);
    for (const auto& [other, conversion] : neighbours_[layer]) {
      if (is_static(choice[other]) != is_static(cost.form)) time += conversion;
    }
    return time;
  }

  Choice descent_from(bool regions) const {
    Choice choice;
    for (size_t layer = 0; layer < table_.layers.size(); ++layer) {
      const auto rank = [&](const Cost& cost) {
        return std::pair(is_static(cost.form) != regions, handicapped_time(layer, cost));
      };
      choice.push_back(std::ranges::min_element(table_.layers[layer], {}, rank)->form);
    }
    while (move(choice, [](const Move& each) { return -each.time; })) {
    }
    return choice;
  }

  const CostTable& table_;
  std::vector<std::vector<std::pair<size_t, double>>> neighbours_;
};

/// Infinite for a gain that costs nothing, and 0 for no gain.
double gain_for_price(double gain, double price) {
  if (gain <= 0) return 0;
  return price > 0 ? gain / price : HUGE_VAL;
}

}  // namespace

const Cost& CostTable::of(size_t layer, Form form) const {
  return *std::ranges::find(layers[layer], form, &Cost::form);
}

double CostTable::time(const Choice& choice) const {
  double sum = rest;
  for (size_t i = 0; i < choice.size(); ++i) sum += of(i, choice[i]).time;
  for (const Border& border : borders) {
    if (is_static(choice[border.from]) != is_static(choice[border.to])) sum += border.time;
  }
  return sum;
}

double CostTable::squared_error(const Choice& choice) const {
  double sum = 0;
  for (size_t i = 0; i < choice.size(); ++i) sum += of(i, choice[i]).squared_error;
  return sum;
}

std::vector<Choice> trade_off_path(const CostTable& table) {
  const Mover mover(table);
  Choice choice = mover.fastest();
  std::vector<Choice> path = {choice};
  const auto rate = [](const Move& move) { return gain_for_price(-move.squared_error, move.time); };
  while (const std::optional<Move> move = mover.move(choice, rate)) {
    // The choice before a free gain is worse in both ways.
    if (move->time <= 0) path.pop_back();
    path.push_back(choice);
  }
  return path;
}

Choice spend_error(const CostTable& table, Choice choice, double most) {
  const Mover mover(table);
  double left = most - table.squared_error(choice);
  const auto rate = [&](const Move& move) {
    return move.squared_error <= left ? gain_for_price(-move.time, move.squared_error) : 0;
  };
  while (const std::optional<Move> move = mover.move(choice, rate)) left -= move->squared_error;
  return choice;
}

}  // namespace pellucid::quantize
