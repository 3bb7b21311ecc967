#include "runtime/plan/plan_builder.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/fail.h"
#include "core/system/memory_budget.h"
#include "gpu/device/device.h"
#include "gpu/device/tensors.h"
#include "profile/step_kinds.h"
#include "runtime/plan/arena.h"

namespace pellucid {
namespace {

/// The format of a weight's copy in a device's memory.
struct Uploaded {
  const gpu::Device* device;

  bool operator==(const Uploaded&) const = default;
};

}  // namespace

PlannedValue& PlanBuilder::value(std::string_view name) {
  if (const auto found = plan_.values.find(name); found != plan_.values.end()) return found->second;
  const auto constant = context_.constants.find(name);
  if (constant == context_.constants.end()) {
    fail(ErrorKind::kInvalidGraph, "nothing defines the value '{}'", name);
  }
  define(constant->first, constant->second);
  return plan_.values.at(name);
}

Inputs<Fact> PlanBuilder::input_facts(const Node& node) {
  input_facts_.clear();
  lent_facts_.clear();
  // Only a node that may be evaluated now is worth unpacking a weight for.
  const bool all_known = std::ranges::all_of(
      node.inputs, [this](const std::string& name) { return name.empty() || weight(name); });
  for (const std::string& name : node.inputs) {
    const Fact* known = name.empty() ? nullptr : &fact(name);
    if (known != nullptr && !known->value && weight(name)) {
      known = &lent_facts_.emplace_back(
          Fact::of(all_known ? weight(name).plain() : weight(name).peek()));
    }
    input_facts_.push_back(known);
  }
  return Inputs<Fact>(input_facts_);
}

const Tensor* PlanBuilder::constant(std::string_view name) {
  PlannedValue& planned = value(name);
  if (!planned.weight) return nullptr;
  if (!planned.fact.value) planned.fact.value = planned.weight.plain();
  return &*planned.fact.value;
}

Operand PlanBuilder::input(std::string_view name) {
  const std::vector<Operand>& forms = value(name).forms;
  for (const Operand& form : forms) {
    if (is_at_hand(form)) return touched(form);
  }
  return fetch(name, forms.empty() ? AxisOrder() : forms.front().order());
}

Operand PlanBuilder::input(std::string_view name, const AxisOrder& order) {
  const std::vector<Operand>& forms = value(name).forms;
  if (std::ranges::none_of(forms, [this](const Operand& form) { return is_at_hand(form); })) {
    // The device is the faster at changing a layout, so a value goes there as it lies.
    fetch(name, on_device_ && !forms.empty() ? forms.front().order() : order);
  }
  for (const Operand& form : forms) {
    if (is_at_hand(form) && form.is_dense(order)) {
      return touched(form.viewed(Layout::dense(form.shape, order)));
    }
  }

  const Operand source = input(name);
  Operand copy = allocate(source.type, source.shape, order);
  emit_copy(source, copy);
  if (options().tune) {
    add_copy_step(name, copy,
                  {.kind = StepKind::kLayoutCopy,
                   .provider = backend().provider(),
                   .copy_type = kLayoutCopy});
  }
  return copy;
}

bool PlanBuilder::is_at_hand(const Operand& form) const {
  const Buffer& buffer = plan_.buffers[form.address.buffer];
  if (!on_device_) return !buffer.on_device;
  return buffer.on_device &&
         (buffer.home == Buffer::Home::kArena || buffer.home == Buffer::Home::kConstant);
}

Operand PlanBuilder::fetch(std::string_view name, const AxisOrder& order) {
  PlannedValue& planned = value(name);
  if (const Weight& known = planned.weight) {
    const Layout layout = Layout::dense(known.shape(), row_major(planned.fact.rank()));
    return planned.forms.emplace_back(Operand{layout, known.type(), embed(known)});
  }
  Operand source = planned.forms.at(0);
  if (plan_.buffers[source.address.buffer].home == Buffer::Home::kConstant) {
    // A view of a weight, which each side has whole.
    const Weight whole = plan_.buffers[source.address.buffer].weight;
    source.address.buffer = embed(whole).buffer;
    return planned.forms.emplace_back(std::move(source));
  }
  if (!source.is_dense(order)) {
    const bool wanted_on_device = on_device_;
    follow(name);
    source = input(name, order);
    on_device_ = wanted_on_device;
  }
  return transfer(name, source, Buffer::Home::kArena);
}

Operand PlanBuilder::transfer(std::string_view name, const Operand& source, Buffer::Home home) {
  const bool from_device = plan_.buffers[source.address.buffer].on_device;
  const size_t bytes = byte_size_of(source.type, source.size());
  Operand target = source;
  target.address = add_buffer({.home = home, .bytes = bytes, .on_device = on_device_});
  emit(
      [from = touched(source).address, to = target.address, bytes](const Frame& frame) {
        frame.stream->copy(frame.at<void>(to), frame.at<void>(from), bytes);
      },
      Side::kBetween);
  add_copy_step(name, target,
                {.kind = StepKind::kTransfer,
                 .provider = options().accelerator->provider(),
                 .copy_type = !on_device_   ? kCopyToHost
                              : from_device ? kCopyOnDevice
                                            : kCopyFromHost});
  return target;
}

void PlanBuilder::add_copy_step(std::string_view name, const Operand& copy, Step step) {
  auto& [lasting_name, planned] = *plan_.values.find(name);
  step.node = node_;
  step.kernel = kernel_name_of(step.kind);
  step.actions_end = plan_.actions.size();
  step.copied = lasting_name;
  step.moment = moment_;
  step.form = planned.forms.size();
  plan_.steps.push_back(std::move(step));
  planned.forms.push_back(copy);
}

void PlanBuilder::emit(Action action, Side side) {
  plan_.actions.push_back(std::move(action));
  if (plan_.stretches.empty() || plan_.stretches.back().side != side) {
    plan_.stretches.push_back({side});
  }
  plan_.stretches.back().actions_end = plan_.actions.size();
}

void PlanBuilder::follow(std::string_view name) {
  if (options().accelerator == nullptr) return;
  const PlannedValue& planned = value(name);
  // A copy that the host made of a weight would have to be uploaded in every run.
  on_device_ = planned.weight ? planned.fact.type == ElementType::kFloat32
                              : plan_.buffers[planned.forms.at(0).address.buffer].on_device;
}

const Backend& PlanBuilder::backend() const {
  return on_device_ ? *options().accelerator : context_.backend;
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

Address PlanBuilder::embed(const Weight& weight) {
  Buffer buffer{.home = Buffer::Home::kConstant,
                .bytes = byte_size_of(weight.type(), weight.size()),
                .constant = weight.plain(),
                .weight = weight,
                .on_device = on_device_};
  if (on_device_) {
    gpu::Device& device = options().accelerator->device();
    const auto upload = [&](const Tensor& plain) { return gpu::upload(device, plain); };
    buffer.uploaded = packed(weight, {FormatKey::of(Uploaded{&device}), upload}).plain();
  }
  return add_buffer(std::move(buffer));
}

Weight PlanBuilder::packed(const Weight& weight, Packing packing) {
  const Tick start = now();
  Weight form = weight.packed(std::move(packing));
  plan_.packing_time += now() - start;
  return form;
}

void PlanBuilder::name_kernel(std::string kernel) {
  kind_ = StepKind::kCompute;
  kernel_ = std::move(kernel);
}

void PlanBuilder::name_kernel(StepKind kind) {
  kind_ = kind;
  kernel_ = kernel_name_of(kind);
}

void PlanBuilder::define(std::string_view name, Weight weight) {
  Fact fact = Fact::of(weight.is_releasable() ? weight.placeholder() : weight.plain());
  define(name, std::move(fact), std::move(weight));
}

void PlanBuilder::define(std::string_view name, Fact fact, Weight weight) {
  if (fact.value && !weight) weight = Weight(*fact.value);
  plan_.values[name] = {std::move(fact), std::move(weight)};
}

void PlanBuilder::define_argument(std::string_view name, const Tensor& example, size_t position,
                                  bool on_device) {
  define(name, Fact::of(example.type(), example.shape()));
  alias(name, {Layout::dense(example.shape(), row_major(example.rank())), example.type(),
               add_buffer({.home = Buffer::Home::kArgument,
                           .bytes = byte_size_of(example.type(), element_count(example.shape())),
                           .position = position,
                           .on_device = on_device})});
}

void PlanBuilder::begin_step(const Node& node) {
  ++moment_;
  node_ = &node;
  lent_facts_.clear();
  on_device_ = false;
}

void PlanBuilder::end_step() {
  if (!options().tune) {
    for (const std::string& name : node_->outputs) {
      if (name.empty() || weight(name)) continue;
      alias(name, input(name, row_major(fact(name).rank())));
    }
  }
  plan_.steps.push_back({.node = node_,
                         .kind = std::exchange(kind_, StepKind::kCompute),
                         .kernel = std::exchange(kernel_, {}),
                         .actions_end = plan_.actions.size(),
                         .moment = moment_,
                         .executed_flops = std::exchange(executed_flops_, 0),
                         .provider = backend().provider()});
}

void PlanBuilder::hand_on(std::string_view name, const Node* node, bool on_device) {
  ++moment_;
  node_ = node;
  const AxisOrder order = row_major(fact(name).rank());
  if (on_device && !kObjectTypes.contains(fact(name).type)) {
    follow(name);
    const Operand source = input(name, order);
    on_device_ = true;
    plan_.results.push_back({name, transfer(name, source, Buffer::Home::kHeap), true});
    return;
  }
  on_device_ = false;
  Operand operand = input(name, order);
  Buffer& buffer = plan_.buffers[operand.address.buffer];
  const bool in_arena = buffer.home == Buffer::Home::kArena;
  const bool exclusive = in_arena && buffer.bytes == byte_size_of(operand.type, operand.size());
  if (in_arena) buffer.home = Buffer::Home::kHeap;
  plan_.results.push_back({name, std::move(operand), exclusive});
}

Plan PlanBuilder::finish() && {
  for (size_t i = 0; i < plan_.buffers.size(); ++i) {
    plan_.buffers[i].first = uses_[i].first;
    plan_.buffers[i].last = uses_[i].last;
  }
  plan_.uses_device = std::ranges::any_of(plan_.buffers, &Buffer::on_device);
  plan_.arena_bytes = place_in_arena(false);
  if (plan_.uses_device) plan_.device_arena_bytes = place_in_arena(true);
  return std::move(plan_);
}

size_t PlanBuilder::place_in_arena(bool on_device) {
  const auto is_in_arena = [&](const Buffer& buffer) {
    return buffer.home == Buffer::Home::kArena && buffer.on_device == on_device;
  };
  // Blocks lie end to end, so their sizes decide their alignment.
  const int64_t granule = on_device ? gpu::kDeviceAlignment : 1;
  std::vector<Lifetime> blocks;
  std::vector<size_t> block_of(plan_.buffers.size());
  // A donor comes before its heir, also when it is a layout copy that was allocated later.
  std::vector<size_t> donors_first(plan_.buffers.size());
  std::iota(donors_first.begin(), donors_first.end(), 0);
  std::ranges::stable_partition(donors_first,
                                [this](size_t i) { return uses_[i].donor == Address::kNowhere; });
  for (const size_t i : donors_first) {
    const Use& use = uses_[i];
    if (!is_in_arena(plan_.buffers[i])) continue;
    if (use.donor != Address::kNowhere && is_in_arena(plan_.buffers[use.donor]) &&
        uses_[use.donor].last == use.first) {
      plan_.buffers[i].in_place = true;
      block_of[i] = block_of[use.donor];
      blocks[block_of[i]].last = use.last;
    } else {
      block_of[i] = blocks.size();
      const auto bytes = static_cast<size_t>(round_up(plan_.buffers[i].bytes, granule));
      blocks.push_back({bytes, use.first, use.last});
    }
  }

  const ArenaLayout arena = lay_out_arena(blocks);
  for (size_t i = 0; i < plan_.buffers.size(); ++i) {
    Buffer& buffer = plan_.buffers[i];
    if (is_in_arena(buffer)) buffer.position = arena.offsets[block_of[i]];
  }
  return arena.bytes;
}

Address PlanBuilder::add_buffer(Buffer buffer) {
  plan_.buffers.push_back(std::move(buffer));
  uses_.push_back({moment_, moment_});
  return {static_cast<int>(plan_.buffers.size()) - 1};
}

Operand PlanBuilder::allocate(ElementType type, Shape shape, const AxisOrder& order) {
  const size_t bytes = byte_size_of(type, element_count(shape));
  require_within_memory(bytes, "one of its buffers");
  const Address address = add_buffer({.bytes = bytes, .on_device = on_device_});
  return {Layout::dense(std::move(shape), order), type, address};
}

Operand PlanBuilder::touched(Operand operand) {
  uses_[operand.address.buffer].last = moment_;
  return operand;
}

}  // namespace pellucid
