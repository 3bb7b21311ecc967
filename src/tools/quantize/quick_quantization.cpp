#include "tools/quantize/quick_quantization.h"

#include <algorithm>
#include <utility>

#include "core/numeric/float_mode.h"
#include "cpu/instruction_sets.h"
#include "tools/quantize/candidates.h"
#include "tools/quantize/measure/calibrator.h"
#include "tools/quantize/rewrite/rewriter.h"

namespace pellucid::quantize {

std::optional<QuickQuantization> quantize_quickly(Model flattened, std::span<const Feeds> samples,
                                                  Threads threads) {
  const FloatModeScope scope(FloatMode::ieee());
  const Network network(std::move(flattened));
  const bool convolves = std::ranges::any_of(network.layers(), [](const Layer& layer) {
    return layer.product && layer.product->is_convolution();
  });
  const bool has_dot_product = cpu::instruction_set_in_use().adds_dot_products;
  const Form form = convolves ? (has_dot_product ? Form::kInt8 : Form::kInt8W7)
                              : (has_dot_product ? Form::kDynamicInt8 : Form::kDynamicInt8W7);
  const Choice choice = uniform_choice(candidates_for(network, {.forms = {form}}, true), form);
  if (std::ranges::count(choice, form) == 0) return std::nullopt;

  Calibrator calibrator(network);
  const Stepper stepper(network, threads);
  for (const Feeds& feeds : samples) calibrator.add(stepper.run(feeds));
  const Calibration calibration = calibrator.result();
  return QuickQuantization{form, Rewriter(network, calibration).model(choice, Sources::kUserNodes)};
}

}  // namespace pellucid::quantize
