#include "ops/control/loops.h"

#include <algorithm>
#include <limits>

#include "core/fail.h"
#include "core/system/memory_budget.h"
#include "core/tensor/shape.h"
#include "core/threads/checkpoint.h"
#include "ops/control/control_forms.h"
#include "ops/control/control_inference.h"
#include "ops/control/pieces.h"

namespace pellucid {
namespace {

/// What one scanned output has been in each iteration.
using Pieces = std::vector<Tensor>;

template <typename T>
Tensor single(const Shape& shape, T value) {
  Tensor tensor(kElementTypeOf<T>, shape);
  tensor.values<T>()[0] = value;
  return tensor;
}

Tensor zeros(ElementType type, Shape shape) {
  Tensor tensor(type, std::move(shape));
  if (type != ElementType::kString) std::fill_n(tensor.data(), tensor.byte_size(), std::byte{});
  return tensor;
}

void require_kept_type(const Tensor& before, const Tensor& after) {
  if (before.type() == after.type()) return;
  fail(ErrorKind::kRuntime, "a carried value has different types: {} and {}",
       name_of(before.type()), name_of(after.type()));
}

/// `places` counts the list, which grows even when every piece shares the same elements.
void add_piece(Pieces& pieces, Tensor piece, Reservation& places) {
  // While a vector doubles, it holds each item three times over.
  places.add(3 * sizeof(Tensor) + piece.shape().size() * sizeof(int64_t));
  if (!pieces.empty() && piece.shape() != pieces.front().shape()) {
    fail(ErrorKind::kRuntime, "a scanned output changes its shape from {} to {} in iteration {}",
         to_string(pieces.front().shape()), to_string(piece.shape()), pieces.size());
  }
  pieces.push_back(std::move(piece));
}

/// Tells what a body that never ran would have given.
class IdleBody {
 public:
  IdleBody(const Node& node, Inputs<Tensor> inputs, const SubgraphRunner& runner)
      : node_(node), inputs_(inputs), runner_(runner) {}

  /// For one of the body's outputs: a concrete fact. Where inference does not know, the declaration
  /// decides. A size that neither gives is 0.
  Fact output(size_t index) {
    const Graph& body = *node_.attributes.required<Subgraph>("body");
    if (facts_.empty()) infer(body);
    Fact fact = facts_[index];
    const ValueType& declared = body.outputs[index].type;
    if (fact.type == ElementType::kUndefined) fact.type = value_type_of(declared);
    if (!kTensorTypes.contains(fact.type)) {
      fail(ErrorKind::kRuntime, "the body does not run, and declares no tensor type for '{}'",
           body.outputs[index].name);
    }
    const std::vector<Dimension> sizes = declared.shape.value_or(std::vector<Dimension>());
    if (!fact.dims) fact.dims = Dims(sizes.size());
    for (size_t axis = 0; axis < fact.dims->size(); ++axis) {
      Dim& dim = (*fact.dims)[axis];
      if (dim.is_number()) continue;
      const bool is_declared = sizes.size() == fact.dims->size();
      dim = std::max<int64_t>(is_declared ? sizes[axis].size.value_or(0) : 0, 0);
    }
    return fact;
  }

 private:
  static Fact described(const Tensor& value) {
    if (!kContainers.contains(value.type())) return Fact::of(value);
    const std::span<const Tensor> items = value.items();
    return Fact::container(value.type(), items.empty() ? Fact{} : described(items.back()));
  }

  void infer(const Graph& body) {
    Facts outer;
    for (const std::string& name : captured_names(node_)) {
      outer[name] = described(runner_.captured(name));
    }
    std::vector<Fact> facts(inputs_.size());
    std::vector<const Fact*> pointers(inputs_.size());
    for (size_t i = 0; i < facts.size(); ++i) {
      if (inputs_.find(i) != nullptr) pointers[i] = &(facts[i] = described(inputs_[i]));
    }
    facts_ = infer_subgraph(body, first_body_inputs(node_, Inputs<Fact>(pointers)), outer);
  }

  const Node& node_;
  Inputs<Tensor> inputs_;
  const SubgraphRunner& runner_;
  std::vector<Fact> facts_;
};

/// Stacks the pieces that are the body's output number `index`.
Tensor scanned_output(const Pieces& pieces, int64_t axis, IdleBody& idle, size_t index) {
  if (!pieces.empty()) return stacked(pieces, normalize_axis(axis, pieces.front().rank() + 1));
  const Fact piece = idle.output(index);
  Shape shape = piece.shape();
  shape.insert(shape.begin() + normalize_axis(axis, piece.rank() + 1), 0);
  return {piece.type, std::move(shape)};
}

/// `values` are the states and the scanned inputs. Updates the states, and returns the pieces.
std::vector<Pieces> scan(const ScanForm& form, std::vector<Tensor>& values, int64_t length,
                         SubgraphRunner& runner) {
  const std::vector<Tensor> wholes(values.begin() + form.states, values.end());
  std::vector<Pieces> scanned(form.outputs.size());
  Reservation places;
  const Checkpoint checkpoint;
  for (int64_t step = 0; step < length; ++step) {
    checkpoint.pass();
    for (size_t i = 0; i < wholes.size(); ++i) {
      const auto [axis, is_reversed] = form.inputs[i];
      values[form.states + i] = piece_at(wholes[i], normalize_axis(axis, wholes[i].rank()),
                                         is_reversed ? length - 1 - step : step);
    }
    std::vector<Tensor> results = runner.run(form.body, values);
    for (size_t i = 0; i < form.states; ++i) {
      require_kept_type(values[i], results[i]);
      values[i] = std::move(results[i]);
    }
    for (size_t i = 0; i < scanned.size(); ++i) {
      add_piece(scanned[i], std::move(results[form.states + i]), places);
    }
  }
  values.resize(form.states);
  return scanned;
}

/// [batch, length, ...] from the pieces of each member of a batch, with zeros after its last.
Tensor padded_output(std::vector<Pieces> members, int64_t length, IdleBody& idle, size_t index) {
  const auto longest = std::ranges::max_element(members, {}, &Pieces::size);
  const bool has_run = longest != members.end() && !longest->empty();
  const Fact piece = has_run ? Fact::of(longest->front()) : idle.output(index);
  Shape shape = piece.shape();
  shape.insert(shape.begin(), {std::ssize(members), length});
  if (!has_run) return zeros(piece.type, std::move(shape));

  const Tensor padding = zeros(piece.type, piece.shape());
  require_room(members.size() * length, 4 * sizeof(Tensor));
  Pieces all;
  for (Pieces& pieces : members) {
    pieces.resize(length, padding);
    std::ranges::move(pieces, std::back_inserter(all));
  }
  return stacked(all, 0).reshaped(std::move(shape));
}

std::vector<Tensor> scan_batch(const ScanForm& form, Inputs<Tensor> inputs, IdleBody& idle,
                               SubgraphRunner& runner) {
  const Shape& shape = inputs[inputs.size() - 1].shape();
  const int64_t most = shape[1];
  std::vector<Pieces> states(form.states);
  std::vector<std::vector<Pieces>> scanned(form.outputs.size());
  for (int64_t member = 0; member < shape[0]; ++member) {
    Checkpoint().pass();
    const int64_t length = inputs.find(0) != nullptr ? inputs[0].values<int64_t>()[member] : most;
    if (length < 0 || length > most) {
      fail(ErrorKind::kRuntime, "a sequence length must be 0 to {}, but is {}", most, length);
    }
    std::vector<Tensor> values;
    for (size_t i = 1; i < inputs.size(); ++i) values.push_back(piece_at(inputs[i], 0, member));
    std::vector<Pieces> pieces = scan(form, values, length, runner);
    for (size_t i = 0; i < states.size(); ++i) states[i].push_back(std::move(values[i]));
    for (size_t i = 0; i < scanned.size(); ++i) scanned[i].push_back(std::move(pieces[i]));
  }
  std::vector<Tensor> outputs;
  outputs.reserve(states.size() + scanned.size());
  for (size_t i = 0; i < states.size(); ++i) {
    outputs.push_back(states[i].empty() ? inputs[1 + i] : stacked(states[i], 0));
  }
  for (std::vector<Pieces>& members : scanned) {
    outputs.push_back(padded_output(std::move(members), most, idle, outputs.size()));
  }
  return outputs;
}

}  // namespace

bool truth_of(const Tensor& condition) {
  if (condition.type() != ElementType::kBool || condition.size() != 1) {
    fail(ErrorKind::kRuntime, "the condition must be one bool, but is {}{}",
         name_of(condition.type()), to_string(condition.shape()));
  }
  return condition.values<bool>()[0];
}

std::vector<Tensor> run_loop(const Node& node, Inputs<Tensor> inputs, SubgraphRunner& runner) {
  const LoopForm form(node);
  const int64_t trips =
      node.has_input(0) ? inputs[0].values<int64_t>()[0] : std::numeric_limits<int64_t>::max();
  bool condition = !node.has_input(1) || truth_of(inputs[1]);
  std::vector<Tensor> values(2 + form.carried);
  values[1] = single(form.condition_shape, condition);
  for (size_t i = 2; i < values.size(); ++i) values[i] = inputs[i];

  std::vector<Pieces> scanned(node.outputs.size() - form.carried);
  Reservation places;
  const Checkpoint checkpoint;
  for (int64_t trip = 0; trip < trips && (condition || !form.heeds_condition); ++trip) {
    checkpoint.pass();
    values[0] = single(form.counter_shape, trip);
    for (size_t i = 2; i < values.size(); ++i) {
      // A body that reads an optional may give what goes into it.
      if (inputs[i].type() == ElementType::kOptional && values[i].type() != inputs[i].type()) {
        values[i] = Tensor::optional(std::move(values[i]));
      }
    }
    std::vector<Tensor> results = runner.run(form.body, values);
    if (truth_of(results[0]) != condition) {
      condition = !condition;
      values[1] = single(form.condition_shape, condition);
    }
    for (size_t i = 2; i < values.size(); ++i) {
      if (values[i].type() != ElementType::kOptional) require_kept_type(values[i], results[i - 1]);
      values[i] = std::move(results[i - 1]);
    }
    for (size_t i = 0; i < scanned.size(); ++i) {
      add_piece(scanned[i], std::move(results[1 + form.carried + i]), places);
    }
  }

  values.erase(values.begin(), values.begin() + 2);
  IdleBody idle(node, inputs, runner);
  for (const Pieces& pieces : scanned) {
    values.push_back(scanned_output(pieces, 0, idle, values.size() + 1));
  }
  return values;
}

std::vector<Tensor> run_scan(const Node& node, Inputs<Tensor> inputs, SubgraphRunner& runner) {
  const ScanForm form(node);
  IdleBody idle(node, inputs, runner);
  if (form.is_batched) return scan_batch(form, inputs, idle, runner);

  std::vector<Tensor> values(inputs.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = inputs[i];
  const Tensor& last = values.back();
  const int64_t length = last.shape()[normalize_axis(form.inputs.back().axis, last.rank())];
  std::vector<Pieces> scanned = scan(form, values, length, runner);
  for (size_t i = 0; i < scanned.size(); ++i) {
    if (form.outputs[i].is_reversed) std::ranges::reverse(scanned[i]);
    values.push_back(scanned_output(scanned[i], form.outputs[i].axis, idle, values.size()));
  }
  return values;
}

std::vector<Tensor> run_sequence_map(const Node& node, Inputs<Tensor> inputs,
                                     SubgraphRunner& runner) {
  const Graph& body = mapped_body(node);
  const auto is_mapped = [&](size_t i) { return inputs[i].type() == ElementType::kSequence; };
  const size_t length = inputs[0].items().size();
  for (size_t i = 1; i < inputs.size(); ++i) {
    if (!is_mapped(i) || inputs[i].items().size() == length) continue;
    fail(ErrorKind::kRuntime, "the sequences' lengths differ: {} and {}", length,
         inputs[i].items().size());
  }

  std::vector<Tensor> values(inputs.size());
  std::vector<Pieces> mapped(node.outputs.size());
  const Checkpoint checkpoint;
  for (size_t at = 0; at < length; ++at) {
    checkpoint.pass();
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = is_mapped(i) ? inputs[i].items()[at] : inputs[i];
    }
    std::vector<Tensor> results = runner.run(body, values);
    for (size_t i = 0; i < mapped.size(); ++i) {
      if (results[i].type() == ElementType::kSequence ||
          results[i].type() == ElementType::kOptional) {
        fail(ErrorKind::kRuntime, "an item cannot be of type {}", name_of(results[i].type()));
      }
      mapped[i].push_back(std::move(results[i]));
    }
  }
  std::vector<Tensor> outputs;
  outputs.reserve(mapped.size());
  for (Pieces& items : mapped) outputs.push_back(Tensor::sequence(std::move(items)));
  return outputs;
}

}  // namespace pellucid
