#include "tools/quantize/explanation.h"

#include <algorithm>

namespace pellucid::quantize {
namespace {

/// Of a layer's time. Less is no gain that a timing could show.
constexpr double kLeastSaving = 0.05;

void explain_float(const CostTable& table, Choice choice, size_t layer, LayerResult& result) {
  const double noise = kLeastSaving * result.chosen.time;
  const double present = table.time(choice);
  double best_time = present - noise;
  bool is_faster_alone = false;
  for (const Cost& cost : result.costs) {
    if (is_float(cost.form)) continue;
    is_faster_alone = is_faster_alone || cost.time < result.chosen.time - noise;
    choice[layer] = cost.form;
    if (const double time = table.time(choice); time < best_time) {
      best_time = time;
      result.forgone = cost;
      result.forgone_time = present - time;
    }
  }
  result.reason = result.forgone    ? "too much error for the time saved"
                  : is_faster_alone ? "converting to and from int8 would cost what it saves"
                                    : "no quantized form is faster";
}

}  // namespace

std::vector<LayerResult> explain(const CostTable& table, const std::vector<Candidates>& candidates,
                                 const Choice& choice) {
  std::vector<LayerResult> results;
  for (size_t i = 0; i < choice.size(); ++i) {
    LayerResult& result = results.emplace_back(LayerResult{.costs = table.layers[i],
                                                           .chosen = table.of(i, choice[i]),
                                                           .reason = candidates[i].obstacle});
    if (is_float(choice[i]) && result.reason.empty()) explain_float(table, choice, i, result);
  }
  return results;
}

}  // namespace pellucid::quantize
