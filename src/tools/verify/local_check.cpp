#include "tools/verify/local_check.h"

#include <algorithm>
#include <array>
#include <utility>

#include "core/numeric/convert.h"
#include "ops/control/control.h"
#include "ops/schema/reference_evaluator.h"
#include "ops/schema/traits.h"
#include "tools/verify/bounds/error_bounds.h"
#include "tools/verify/bounds/fast_bounds.h"
#include "tools/verify/bounds/sensitivity.h"
#include "tools/verify/bounds/sum_bounds.h"
#include "tools/verify/precision.h"

namespace pellucid {
namespace {

template <typename Map>
const typename Map::mapped_type* find_in(const Map& map, const std::string& key) {
  const auto found = map.find(key);
  return found == map.end() ? nullptr : &found->second;
}

bool are_identical(const Tensor& a, const Tensor* b) {
  if (b == nullptr || a.type() != b->type() || a.shape() != b->shape()) return false;
  if (!is_numeric(a.type())) return compare(a, *b, 0).agrees();
  return a.data() == b->data() || std::equal(a.data(), a.data() + a.byte_size(), b->data());
}

bool casts_to_same_type(const Node& node, std::span<const Tensor* const> inputs,
                        std::span<const Tensor> results) {
  return has_trait(node, Trait::kCasts) && inputs[0]->type() == results[0].type();
}

}  // namespace

std::vector<Tensor> LocalCheck::run(const Graph& graph, const Feeds& feeds,
                                    const Witness& witness) {
  graph_ = &graph;
  witness_ = &witness;
  largest_error_ = 0;
  std::vector<Tensor> outputs =
      evaluate_graph(graph, feeds, [&](const Node& node, auto inputs, auto results, auto& place) {
        if (fault_) return;
        if (!casts_to_same_type(node, inputs, results))
          return visit({node, inputs, results, place});
        // It rounds nothing, and so a pass may remove it.
        Node identity = node;
        identity.op_type = "Identity";
        identity.inputs.resize(1);
        identity.attributes = {};
        visit({identity, inputs.first(1), results, place});
      });
  estimates_.clear();
  return outputs;
}

void LocalCheck::visit(const Visit& at) {
  const Node& node = at.node;
  follow_doubts(at);
  std::optional<Fault> suspicion;
  for (const std::string& name : names_read(node)) {
    if (!suspicion && suspects_.contains(name)) suspicion = suspects_.at(name);
  }
  for (const std::string& name : node.outputs) estimates_.erase(name);
  if (is_witnessed_as_it_is(at)) return;

  std::vector<Estimate> held(at.inputs.size());
  std::vector<const Estimate*> inputs(held.size());
  for (size_t i = 0; i < held.size(); ++i) {
    if (at.inputs[i] != nullptr) inputs[i] = &(held[i] = read(at, i));
  }
  std::vector<Estimate> outputs = central_values(node, inputs, at.outputs);
  const Tensor* widened =
      outputs.size() == 1 ? find_in(witness_->widened, at.place + node.outputs[0]) : nullptr;
  if (!are_identical(outputs[0].value, widened))
    bound_errors(node, inputs, witness_->tolerance, outputs);
  if (witness_->arithmetic != Arithmetic::kFloat32) {
    bound_rounded_factors(node, inputs, witness_->arithmetic, outputs);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (node.has_output(i)) judge(at, i, std::move(outputs[i]), suspicion ? &*suspicion : nullptr);
  }
}

/// Rounding an exact result is harmless, and allowed, until a jump such as Floor shows it.
void LocalCheck::follow_doubts(const Visit& at) {
  const Node& node = at.node;
  std::optional<Fault> doubted;
  std::vector<Tensor> inputs(at.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (at.inputs[i] == nullptr) continue;
    const Doubt* doubt = find_in(doubts_, node.inputs[i]);
    inputs[i] = doubt != nullptr ? doubt->restored : *at.inputs[i];
    if (doubt != nullptr && !doubted) doubted = doubt->fault;
  }
  for (const std::string& name : node.outputs) doubts_.erase(name);
  if (!doubted || is_product(node) || runs_subgraphs(node) || find_random(node) != nullptr) return;
  unless_refused([&] {
    const std::vector<Tensor> restored = evaluate_with(node, inputs);
    for (size_t i = 0; i < restored.size(); ++i) {
      if (!node.has_output(i) || are_identical(restored[i], &at.outputs[i])) continue;
      doubts_[node.outputs[i]] = {restored[i], *doubted};
      if (compare(restored[i], at.outputs[i], std::nullopt).agrees()) continue;
      doubted->changed_value = node.outputs[i];
      accuse(*doubted);
    }
  });
}

bool LocalCheck::is_witnessed_as_it_is(const Visit& at) const {
  for (size_t i = 0; i < at.outputs.size(); ++i) {
    if (!at.node.has_output(i)) continue;
    const std::string key = at.place + at.node.outputs[i];
    if (may_be_widened(at.outputs[i]) ||
        (!are_identical(at.outputs[i], find_in(witness_->values, key)) &&
         !are_identical(at.outputs[i], find_in(witness_->constants, key)))) {
      return false;
    }
  }
  return true;
}

bool LocalCheck::may_be_widened(const Tensor& value) const {
  return kHalfTypes.kSet.contains(value.type()) && !witness_->widened.empty();
}

Estimate LocalCheck::read(const Visit& at, size_t index) const {
  const Tensor& given = *at.inputs[index];
  const Estimate* known = find_in(estimates_, at.node.inputs[index]);
  // The graphs of a loop and its branches may use one name for several values.
  const bool is_known = known != nullptr && known->held.data() == given.data();
  Estimate x = is_known ? *known : Estimate::of(given);
  if (!kHalfTypes.kSet.contains(given.type())) return x;

  if (reads_halves_rounded(at.node, at.outputs)) {
    Estimate rounded = Estimate::of(given);
    if (!x.is_certain()) {
      Node cast = plain_node("Cast", 1);
      cast.attributes.set("to", static_cast<int64_t>(given.type()));
      rounded.widen(corner_distances(cast, std::array{&std::as_const(x)}, given));
    }
    return rounded;
  }
  if (x.may_be_read_rounded) x.widen(distances(x.value, given));
  if (!is_known && !at.place.empty()) {
    // The state of a loop may have been passed on in float32.
    const TypePrecision precision = precision_of(given.type()).value();
    x.widen_by(precision.half_unit, precision.half_unit * precision.least_normal);
  }
  return x;
}

void LocalCheck::judge(const Visit& at, size_t index, Estimate estimate, const Fault* suspicion) {
  const std::string& name = at.node.outputs[index];
  const Tensor* held = find_in(witness_->values, at.place + name);
  const Tensor* widened = find_in(witness_->widened, at.place + name);
  const bool may_differ = witness_->may_reuse_names && at.place.empty() &&
                          std::ranges::count(graph_->outputs, name, &Declaration::name) == 0;
  const auto go_on_with = [&](Estimate next) {
    at.outputs[index] = next.held;
    if (!next.is_certain() || kHalfTypes.kSet.contains(next.held.type())) {
      estimates_[name] = std::move(next);
    }
  };
  if (suspicion != nullptr) {
    if (held != nullptr || widened != nullptr || !may_differ) accuse(*suspicion);
    suspects_[name] = *suspicion;
  }
  estimate.may_be_read_rounded = true;
  if (held == nullptr && widened == nullptr) return go_on_with(std::move(estimate));

  Fault fault = witness_->accused;
  fault.value = name;
  if (fault.op_type.empty()) fault.locate_at(at.node);
  for (const Tensor* actual : {widened, held}) {
    if (actual == nullptr || find_random(at.node) != nullptr) continue;
    fault.comparison = compare(estimate, *actual, witness_->tolerance);
    if (!fault.comparison.agrees()) {
      if (!may_differ) accuse(fault);
      suspects_.try_emplace(name, std::move(fault));
      return go_on_with(std::move(estimate));
    }
    if (!estimate.is_coarse) {
      largest_error_ = std::max(largest_error_, fault.comparison.largest_error);
    }
  }

  if (widened != nullptr) {
    return go_on_with({.held = held != nullptr ? *held : convert(*widened, estimate.held.type()),
                       .value = *widened,
                       .may_be_read_rounded = held != nullptr});
  }
  if (may_be_widened(*held)) {
    // Its float32 form may have been merged with another's, and still be read.
    estimate.held = *held;
    return go_on_with(std::move(estimate));
  }
  const Tensor restored = with_exact_elements(estimate, *held);
  if (!are_identical(restored, held) && !doubts_.contains(name)) {
    fault.comparison = compare(restored, *held, 0);
    if (!fault.comparison.agrees()) doubts_[name] = {restored, std::move(fault)};
  }
  go_on_with(Estimate::of(*held));
}

void LocalCheck::accuse(const Fault& fault) {
  if (!fault_) fault_ = fault;
}

}  // namespace pellucid
