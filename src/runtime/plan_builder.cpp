#include "runtime/plan_builder.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/fail.h"
#include "core/memory_budget.h"
#include "runtime/arena.h"

namespace pellucid {

PlannedValue& PlanBuilder::value(std::string_view name) {
  if (const auto found = plan_.values.find(name); found != plan_.values.end()) return found->second;
  const auto constant = context_.constants.find(name);
  if (constant == context_.constants.end()) {
    fail(ErrorKind::kInvalidGraph, "nothing defines the value '{}'", name);
  }
  return plan_.values[constant->first] = {Fact::of(constant->second)};
}

Inputs<Fact> PlanBuilder::input_facts(const Node& node) {
  input_facts_.clear();
  for (const std::string& name : node.inputs) {
    input_facts_.push_back(name.empty() ? nullptr : &fact(name));
  }
  return Inputs<Fact>(input_facts_);
}

const Tensor* PlanBuilder::constant(std::string_view name) {
  const std::optional<Tensor>& known = fact(name).value;
  return known ? &*known : nullptr;
}

Operand PlanBuilder::input(std::string_view name) {
  PlannedValue& planned = value(name);
  if (planned.forms.empty()) {
    const Tensor& known = planned.fact.value.value();
    planned.forms.push_back(
        {Layout::dense(known.shape(), row_major(known.rank())), known.type(), embed(known)});
  }
  return touched(planned.forms.front());
}

Operand PlanBuilder::input(std::string_view name, const AxisOrder& order) {
  PlannedValue& planned = value(name);
  if (planned.forms.empty()) input(name);
  for (const Operand& form : planned.forms) {
    if (form.is_dense(order)) return touched(form.viewed(Layout::dense(form.shape, order)));
  }

  const Operand source = input(name);
  Operand copy = allocate(source.type, source.shape, order);
  emit_copy(source, copy);
  if (options().tune) {
    plan_.steps.push_back(
        {node_, "copy", plan_.actions.size(), plan_.values.find(name)->first, moment_});
    planned.forms.push_back(copy);
  }
  return copy;
}

bool PlanBuilder::lies_in(std::string_view name, int buffer) {
  return std::ranges::any_of(value(name).forms,
                             [=](const Operand& form) { return form.address.buffer == buffer; });
}

Operand PlanBuilder::output(std::string_view name, const AxisOrder& order) {
  const Fact& described = fact(name);
  Operand operand = allocate(described.type, described.shape(), order);
  alias(name, operand);
  return operand;
}

void PlanBuilder::alias(std::string_view name, Operand view) {
  value(name).forms = {std::move(view)};
}

void PlanBuilder::allow_in_place(const Operand& output, const Operand& input) {
  const int donor = input.address.buffer;
  if (input.shape == output.shape && input.is_dense(output.order()) &&
      input.address.byte_offset == 0 && uses_[output.address.buffer].donor == Address::kNowhere &&
      plan_.buffers[donor].home == Buffer::Home::kArena &&
      plan_.buffers[donor].bytes == plan_.buffers[output.address.buffer].bytes) {
    uses_[output.address.buffer].donor = donor;
  }
}

Operand PlanBuilder::scratch(Shape shape, ElementType type) {
  const AxisOrder order = row_major(static_cast<int>(shape.size()));
  return allocate(type, std::move(shape), order);
}

Address PlanBuilder::embed(const Tensor& tensor) {
  context_.weights.keep(tensor);
  return add_buffer({.home = Buffer::Home::kConstant,
                     .bytes = byte_size_of(tensor.type(), tensor.size()),
                     .constant = tensor});
}

Address PlanBuilder::packed(const Tensor& weight, Packing packing) {
  const Tick start = now();
  const auto form =
      std::const_pointer_cast<Tensor>(context_.weights.get(weight, std::move(packing)));
  plan_.packing_time += now() - start;
  return embed(Tensor::view(form->type(), form->shape(), form->data(), form));
}

void PlanBuilder::define(std::string_view name, Fact fact) {
  plan_.values[name] = {std::move(fact)};
}

void PlanBuilder::define_argument(std::string_view name, const Tensor& example, size_t position) {
  define(name, Fact::of(example.type(), example.shape()));
  alias(name, {Layout::dense(example.shape(), row_major(example.rank())), example.type(),
               add_buffer({.home = Buffer::Home::kArgument,
                           .bytes = byte_size_of(example.type(), element_count(example.shape())),
                           .position = position})});
}

void PlanBuilder::begin_step(const Node& node) {
  ++moment_;
  node_ = &node;
}

void PlanBuilder::end_step() {
  if (!options().tune) {
    for (const std::string& name : node_->outputs) {
      if (name.empty() || constant(name) != nullptr) continue;
      alias(name, input(name, row_major(fact(name).rank())));
    }
  }
  plan_.steps.push_back({node_,
                         std::move(kernel_),
                         plan_.actions.size(),
                         {},
                         moment_,
                         std::exchange(executed_flops_, 0)});
  kernel_.clear();
}

void PlanBuilder::hand_on(std::string_view name, const Node* node) {
  ++moment_;
  node_ = node;
  Operand operand = input(name, row_major(fact(name).rank()));
  Buffer& buffer = plan_.buffers[operand.address.buffer];
  const bool in_arena = buffer.home == Buffer::Home::kArena;
  const bool exclusive = in_arena && buffer.bytes == byte_size_of(operand.type, operand.size());
  if (in_arena) buffer.home = Buffer::Home::kHeap;
  plan_.results.push_back({name, std::move(operand), exclusive});
}

Plan PlanBuilder::finish() && {
  std::vector<Lifetime> blocks;
  std::vector<size_t> block_of(plan_.buffers.size());
  // A donor comes before its heir, also when it is a layout copy that was allocated later.
  std::vector<size_t> donors_first(plan_.buffers.size());
  std::iota(donors_first.begin(), donors_first.end(), 0);
  std::ranges::stable_partition(donors_first,
                                [this](size_t i) { return uses_[i].donor == Address::kNowhere; });
  for (const size_t i : donors_first) {
    const Use& use = uses_[i];
    plan_.buffers[i].first = use.first;
    plan_.buffers[i].last = use.last;
    if (plan_.buffers[i].home != Buffer::Home::kArena) continue;
    if (use.donor != Address::kNowhere && plan_.buffers[use.donor].home == Buffer::Home::kArena &&
        uses_[use.donor].last == use.first) {
      plan_.buffers[i].in_place = true;
      block_of[i] = block_of[use.donor];
      blocks[block_of[i]].last = use.last;
    } else {
      block_of[i] = blocks.size();
      blocks.push_back({plan_.buffers[i].bytes, use.first, use.last});
    }
  }

  const ArenaLayout arena = lay_out_arena(blocks);
  for (size_t i = 0; i < plan_.buffers.size(); ++i) {
    Buffer& buffer = plan_.buffers[i];
    if (buffer.home == Buffer::Home::kArena) buffer.position = arena.offsets[block_of[i]];
  }
  plan_.arena_bytes = arena.bytes;
  return std::move(plan_);
}

Address PlanBuilder::add_buffer(Buffer buffer) {
  plan_.buffers.push_back(std::move(buffer));
  uses_.push_back({moment_, moment_});
  return {static_cast<int>(plan_.buffers.size()) - 1};
}

Operand PlanBuilder::allocate(ElementType type, Shape shape, const AxisOrder& order) {
  const size_t bytes = byte_size_of(type, element_count(shape));
  require_within_memory(bytes, "one of its buffers");
  const Address address = add_buffer({.bytes = bytes});
  return {Layout::dense(std::move(shape), order), type, address};
}

Operand PlanBuilder::touched(Operand operand) {
  uses_[operand.address.buffer].last = moment_;
  return operand;
}

}  // namespace pellucid
