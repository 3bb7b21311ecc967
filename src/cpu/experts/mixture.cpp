// MoE and QMoE: sorts the tokens' choices by expert, so that each chosen expert's weights are read
// once for all its tokens.

#include <algorithm>
#include <limits>
#include <utility>

#include "cpu/experts/expert_gemm.h"

namespace pellucid::cpu {
namespace {

using kernels::Binary;
using kernels::Unary;

/// So many rows stay in the second-level cache while the panels pass over them.
constexpr int64_t kMostBandRows = 96;

/// Memory for the node's own use, of any plain type.
template <typename T>
struct Table {
  Table(int64_t size, const Target& target)
      : count(size),
        address(target.builder.scratch({size, int64_t{sizeof(T)}}, ElementType::kUint8).address) {}

  std::span<T> in(const Frame& frame) const {
    return {frame.at<T>(address), static_cast<size_t>(count)};
  }

  int64_t count;
  Address address;
};

/// Gives each choice of each token a slot.
struct Router {
  Router(const Node& node, const Experts& experts, int64_t tokens, int64_t count,
         const Target& target)
      : logits(float_form(node.inputs[Experts::kRouterLogits], target)),
        mixing(node.has_input(experts.router_weights)
                   ? float_form(node.inputs[experts.router_weights], target)
                   : Address()),
        ranking(count, target),
        next_slots(count, target),
        bands(count + tokens * experts.chosen / kMostBandRows, target),
        weights(tokens * experts.chosen, target),
        results(weights.count, target),
        sources(weights.count, target) {}

  std::span<const ExpertBand> route(const Frame& frame, const Experts& experts,
                                    int64_t hidden) const {
    const auto count = static_cast<size_t>(ranking.count);
    const std::span<int64_t> next = next_slots.in(frame);
    const std::span<int64_t> places = results.in(frame);
    std::ranges::fill(next, 0);
    for (int64_t token = 0, choice = 0; choice < weights.count; ++token) {
      const float* mix = floats_at(frame, mixing, token * ranking.count);
      experts.route({frame.at(logits) + token * count, count}, {mix, mix != nullptr ? count : 0},
                    ranking.in(frame));
      for (const auto& [expert, weight] : ranking.in(frame).first(experts.chosen)) {
        weights.in(frame)[choice] = static_cast<float>(weight);
        places[choice++] = expert;
        ++next[expert];
      }
    }

    size_t used = 0;
    for (int64_t expert = 0, slot = 0; expert < ranking.count; ++expert) {
      const int64_t end = slot + std::exchange(next[expert], slot);
      for (int64_t left = ceil_div(end - slot, kMostBandRows); left > 0; --left) {
        const int64_t rows = (end - slot) / left;
        bands.in(frame)[used++] = {expert, slot, rows};
        slot += rows;
      }
    }
    for (int64_t choice = 0; choice < weights.count; ++choice) {
      const int64_t slot = next[places[choice]]++;
      sources.in(frame)[slot] = choice / experts.chosen * hidden;
      places[choice] = slot * hidden;
    }
    return bands.in(frame).first(used);
  }

  Address logits;
  Address mixing;
  Table<ExpertChoice> ranking;
  /// By expert.
  Table<int64_t> next_slots;
  Table<ExpertBand> bands;
  /// By choice: its factor, and the offset of its slot's result.
  Table<float> weights;
  Table<int64_t> results;
  /// By slot, the offset of its token.
  Table<int64_t> sources;
};

/// y = activation(gate) * linear, as Experts::activate() defines it. `linear` may be null, and it
/// and `gate` are overwritten.
void activate_row(const kernels::Kernels& kernels, const Experts& experts, float* gate,
                  float* linear, float* y, int64_t length) {
  using enum Experts::Activation;
  const auto row = [&](float* data) { return kernels::Block{data, length, 1, length}; };
  const auto map = [&](kernels::Function function, const float* from, float* to) {
    kernels.unary(function, {from}, row(to));
  };
  const auto with_number = [&](Binary operation, const float* from, double number, float* to) {
    const auto value = static_cast<float>(number);
    kernels.binary(operation, {from}, {&value, 0, true}, row(to));
  };
  const kernels::Function relu{Unary::kClamp, 0, std::numeric_limits<float>::infinity()};
  switch (experts.activation) {
    case kRelu:
    case kRelu2:
      map(relu, gate, y);
      if (experts.activation == kRelu2) map({Unary::kSquare}, y, y);
      break;
    case kGelu:
    case kGeglu:
      map({Unary::kGeluTanh}, gate, y);
      break;
    case kSilu:
      map({Unary::kSilu}, gate, y);
      break;
    case kIdentity:
      std::copy_n(gate, length, y);
      break;
    case kSwiglu:
      if (!experts.limits_after_activation) with_number(Binary::kMin, gate, experts.limit, gate);
      with_number(Binary::kMul, gate, experts.alpha, y);
      map({Unary::kSigmoid}, y, y);
      kernels.binary(Binary::kMul, {y}, {gate}, row(y));
      if (experts.limits_after_activation) with_number(Binary::kMin, y, experts.limit, y);
      with_number(Binary::kMin, linear, experts.limit, linear);
      with_number(Binary::kMax, linear, -experts.limit, linear);
      with_number(Binary::kAdd, linear, experts.beta, linear);
  }
  if (linear != nullptr) kernels.binary(Binary::kMul, {y}, {linear}, row(y));
}

struct MixtureAction {
  const kernels::Kernels& kernels;
  Experts experts;
  ExpertSizes size;
  Address input;
  Router router;
  ExpertGemm up;
  std::optional<ExpertGemm> linear_up;
  ExpertGemm down;
  /// For each slot, the activation's result.
  Address inner;
  /// For each thread, a row of either size.
  Address spare;
  Operand output;

  float* spare_row(const Frame& frame, int thread_id) const {
    return frame.at(spare) + thread_id * std::max(size.up, size.hidden);
  }

  void activate(const Frame& frame, float* gates, float* linears) const {
    const auto body = [&](int64_t begin, int64_t end, int thread_id) {
      for (int64_t slot = begin; slot < end; ++slot) {
        float* gate = gates + slot * size.up;
        if (experts.gating == Experts::Gating::kInterleaved) {
          const float* pairs = std::exchange(gate, spare_row(frame, thread_id));
          for (int64_t i = 0; i < size.inner; ++i) {
            gate[i] = pairs[2 * i];
            gate[size.inner + i] = pairs[2 * i + 1];
          }
        }
        float* linear = size.up > size.inner ? gate + size.inner : nullptr;
        if (linears != nullptr) linear = linears + slot * size.inner;
        activate_row(kernels, experts, gate, linear, frame.at(inner) + slot * size.inner,
                     size.inner);
      }
    };
    frame.threads.for_ranges(router.weights.count, ceil_div(kGrain, size.up), body);
  }

  void mix(const Frame& frame, const float* results) const {
    const auto body = [&](int64_t begin, int64_t end, int thread_id) {
      for (int64_t token = begin; token < end; ++token) {
        const int64_t first = token * experts.chosen;
        const bool is_wide = output.type == ElementType::kFloat32;
        float* y =
            is_wide ? frame.at(output.address) + token * size.hidden : spare_row(frame, thread_id);
        kernels.combine_rows({results, &router.results.in(frame)[first], experts.chosen},
                             &router.weights.in(frame)[first], 0, nullptr, y, size.hidden);
        if (is_wide) continue;
        visit_type(kHalfTypes, output.type, [&]<typename T>(T) {
          std::transform(y, y + size.hidden, frame.at<T>(output.address) + token * size.hidden,
                         T::from);
        });
      }
    };
    frame.threads.for_ranges(output.size() / size.hidden, ceil_div(kGrain, size.hidden), body);
  }

  void operator()(const Frame& frame) const {
    const std::span<const ExpertBand> bands = router.route(frame, experts, size.hidden);
    const float* x = frame.at(input);
    const int64_t* sources = router.sources.in(frame).data();
    float* gates = up.run(frame, bands, x, sources);
    activate(frame, gates, linear_up ? linear_up->run(frame, bands, x, sources) : nullptr);
    mix(frame, down.run(frame, bands, frame.at(inner), nullptr));
  }
};

}  // namespace

bool lower_experts(const Node& node, const Target& target) {
  PlanBuilder& builder = target.builder;
  const Experts experts = Experts::of(node);
  const Shape router = target.shape(node.inputs[Experts::kRouterLogits]);
  if (router[0] == 0 || !node.has_output(0)) return false;
  const Shape shape = target.shape(node.outputs[0]);
  const ExpertSizes size =
      experts.sizes(shape.back(), target.shape(node.inputs[experts.down.weights]));
  const int64_t slots = router[0] * experts.chosen;
  const ExpertGemm::Size up{router[1], slots, size.hidden, size.up};
  const ExpertGemm::Size down{router[1], slots, size.inner, size.hidden};
  const bool has_third = experts.gating == Experts::Gating::kSeparate;
  if (!ExpertGemm::suits(node, experts.up, up, target) ||
      !ExpertGemm::suits(node, experts.down, down, target) ||
      (has_third && !ExpertGemm::suits(node, experts.linear_up, up, target))) {
    return false;
  }
  builder.emit(MixtureAction{
      .kernels = target.kernels,
      .experts = experts,
      .size = size,
      .input = float_form(node.inputs[Experts::kTokens], target),
      .router = {node, experts, router[0], router[1], target},
      .up = {node, experts.up, up, target},
      .linear_up = has_third ? std::make_optional<ExpertGemm>(node, experts.linear_up, up, target)
                             : std::nullopt,
      .down = {node, experts.down, down, target},
      .inner = builder.scratch({slots, size.inner}).address,
      .spare = builder.scratch({target.threads(), std::max(size.up, size.hidden)}).address,
      .output = builder.output(node.outputs[0], row_major(static_cast<int>(shape.size())))});
  builder.name_kernel("experts");
  return true;
}

}  // namespace pellucid::cpu
