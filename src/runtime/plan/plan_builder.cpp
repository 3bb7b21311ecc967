#include "runtime/plan/plan_builder.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "core/system/memory_budget.h"
#include "gpu/device/device.h"
#include "gpu/device/tensors.h"
#include "profile/step_kinds.h"
#include "runtime/plan/task.h"

namespace pellucid {
namespace {

/// The format of a weight's copy in a device's memory.
struct Uploaded {
  const gpu::Device* device;

  bool operator==(const Uploaded&) const = default;
};

}  // namespace

PlannedValue& PlanBuilder::value(std::string_view name) {
  const auto found = fragment_.values.find(name);
  if (found == fragment_.values.end()) {
    fail(ErrorKind::kInvalidGraph, "nothing defines the value '{}'", name);
  }
  return found->second;
}

Inputs<Fact> PlanBuilder::input_facts(const Node& node) {
  input_facts_.clear();
  lent_facts_.clear();
  // Only a node that may be evaluated now is worth unpacking a weight for. One whose result is as
  // large as that weight never is.
  const bool keeps_size = node.is("DequantizeLinear") || node.is("Cast") || node.is("Transpose");
  const bool may_evaluate =
      !keeps_size && std::ranges::all_of(node.inputs, [this](const std::string& name) {
        return name.empty() || weight(name);
      });
  for (const std::string& name : node.inputs) {
    const Fact* known = name.empty() ? nullptr : &fact(name);
    if (known != nullptr && !known->value && weight(name)) {
      known = &lent_facts_.emplace_front(
          Fact::of(may_evaluate ? weight(name).plain() : weight(name).peek()));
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
  const Buffer& buffer = fragment_.buffers[form.address.buffer];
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
  if (fragment_.buffers[source.address.buffer].home == Buffer::Home::kConstant) {
    // A view of a weight, which each side has whole.
    const Weight whole = fragment_.buffers[source.address.buffer].constant->weight;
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
  const bool from_device = fragment_.buffers[source.address.buffer].on_device;
  const size_t bytes = byte_size_of(source.type, source.size());
  Operand target = source;
  target.address = add_buffer({.home = home, .on_device = on_device_, .bytes = bytes});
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
  auto& [lasting_name, planned] = *fragment_.values.find(name);
  step.node = node_;
  step.kernel = kernel_name_of(step.kind);
  step.actions_end = fragment_.actions.size();
  step.copied = lasting_name;
  step.moment = fragment_.moments;
  step.form = planned.forms.size();
  fragment_.steps.push_back(std::move(step));
  planned.forms.push_back(copy);
}

void PlanBuilder::emit(Action action, Side side) {
  fragment_.actions.push_back(std::move(action));
  if (fragment_.stretches.empty() || fragment_.stretches.back().side != side) {
    fragment_.stretches.push_back({side});
  }
  fragment_.stretches.back().actions_end = fragment_.actions.size();
}

void PlanBuilder::follow(std::string_view name) {
  if (options().accelerator == nullptr) return;
  const PlannedValue& planned = value(name);
  // A copy that the host made of a weight would have to be uploaded in every run.
  on_device_ = planned.weight ? planned.fact.type == ElementType::kFloat32
                              : fragment_.buffers[planned.forms.at(0).address.buffer].on_device;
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

std::optional<Operand> PlanBuilder::place_in_whole(std::string_view name) {
  const ConcatPart* part = part_of(name);
  const Fact& described = fact(name);
  const Shape shape = described.shape();
  // The parts of a single pixel are short, and dense as they are.
  if (part == nullptr || described.type != ElementType::kFloat32 || shape.size() < 3 ||
      shape[1] != part->channels || element_count(std::span(shape).subspan(2)) <= 1) {
    return std::nullopt;
  }
  Shape wide = shape;
  wide[1] = part->whole_channels;
  std::vector<Operand>& forms = value(part->whole).forms;
  if (forms.empty())
    forms.push_back(allocate(described.type, wide, channels_last(described.rank())));
  if (forms.front().shape != wide) return std::nullopt;
  return touched(forms.front()).viewed({shape, forms.front().strides}, part->first);
}

void PlanBuilder::alias(std::string_view name, Operand view) {
  value(name).forms = {std::move(view)};
}

void PlanBuilder::allow_in_place(const Operand& output, const Operand& input) {
  const int donor = input.address.buffer;
  const bool fills_its_buffer =
      fragment_.buffers[output.address.buffer].bytes == byte_size_of(output.type, output.size());
  if (fills_its_buffer && input.shape == output.shape && input.is_dense(output.order()) &&
      input.address.byte_offset == 0 &&
      fragment_.buffers[output.address.buffer].donor == Address::kNowhere &&
      fragment_.buffers[donor].home == Buffer::Home::kArena &&
      fragment_.buffers[donor].bytes == fragment_.buffers[output.address.buffer].bytes) {
    fragment_.buffers[output.address.buffer].donor = donor;
  }
}

void PlanBuilder::allow_appending(const Operand& present, const Operand& past) {
  const auto readers = std::ranges::count_if(node_->inputs, [&](const std::string& name) {
    return !name.empty() && lies_in(name, past.address.buffer);
  });
  if (readers == 1 && past.address.byte_offset == 0 && past.is_row_major()) {
    fragment_.buffers[present.address.buffer].past = past.address.buffer;
  }
}

Operand PlanBuilder::scratch(Shape shape, ElementType type) {
  const AxisOrder order = row_major(static_cast<int>(shape.size()));
  return allocate(type, std::move(shape), order);
}

Address PlanBuilder::embed(const Weight& weight) {
  Embedded& constant = fragment_.constants.emplace_front(Embedded{weight, weight.plain()});
  if (on_device_) {
    gpu::Device& device = options().accelerator->device();
    const auto upload = [&](const Tensor& plain) { return gpu::upload(device, plain); };
    constant.uploaded = packed(weight, {FormatKey::of(Uploaded{&device}), upload}).plain();
  }
  return add_buffer({.home = Buffer::Home::kConstant,
                     .on_device = on_device_,
                     .bytes = byte_size_of(weight.type(), weight.size()),
                     .constant = &constant,
                     .data = (on_device_ ? constant.uploaded : constant.plain).data()});
}

Weight PlanBuilder::packed(const Weight& weight, Packing packing) {
  const Tick start = now();
  Weight form = weight.packed(std::move(packing));
  fragment_.packing_time += now() - start;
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
  Fact fact = fact_of(weight);
  define(name, std::move(fact), std::move(weight));
}

void PlanBuilder::define(std::string_view name, Fact fact, Weight weight) {
  if (fact.value && !weight) weight = Weight(*fact.value);
  fragment_.values[name] = {std::move(fact), std::move(weight)};
}

void PlanBuilder::import(std::string_view name, const ValueState& state,
                         std::span<const int> buffers) {
  PlannedValue& planned = fragment_.values[name] = {state.fact, state.weight};
  for (size_t i = 0; i < buffers.size(); ++i) {
    const ValueState::Form& form = state.forms[i];
    planned.forms.emplace_back(form.operand).address.buffer = buffers[i];
    if (buffers[i] < fragment_.imports) continue;
    ++fragment_.imports;
    add_buffer({.home = form.home,
                .on_device = form.on_device,
                .bytes = form.bytes,
                .constant = form.constant
                                ? &fragment_.constants.emplace_front(Embedded{form.constant})
                                : nullptr});
  }
}

void PlanBuilder::begin_step(const Node& node) {
  ++fragment_.moments;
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
  fragment_.steps.push_back({.node = node_,
                             .kind = std::exchange(kind_, StepKind::kCompute),
                             .kernel = std::exchange(kernel_, {}),
                             .arithmetic = std::exchange(arithmetic_, Arithmetic::kFloat32),
                             .actions_end = fragment_.actions.size(),
                             .moment = fragment_.moments,
                             .executed_flops = std::exchange(executed_flops_, 0),
                             .provider = backend().provider()});
}

void PlanBuilder::hand_on(std::string_view name, bool on_device) {
  ++fragment_.moments;
  const AxisOrder order = row_major(fact(name).rank());
  if (!on_device || kObjectTypes.contains(fact(name).type)) {
    fragment_.result = input(name, order);
    return;
  }
  follow(name);
  const Operand source = input(name, order);
  on_device_ = true;
  fragment_.result = transfer(name, source, Buffer::Home::kHeap);
}

Address PlanBuilder::add_buffer(Buffer buffer) {
  buffer.first = buffer.last = fragment_.moments;
  fragment_.buffers.push_back(buffer);
  return {static_cast<int>(fragment_.buffers.size()) - 1};
}

Operand PlanBuilder::allocate(ElementType type, Shape shape, const AxisOrder& order) {
  const size_t bytes = byte_size_of(type, element_count(shape));
  require_within_memory(bytes, "one of its buffers");
  const Address address = add_buffer({.on_device = on_device_, .bytes = bytes});
  return {Layout::dense(std::move(shape), order), type, address};
}

Operand PlanBuilder::touched(Operand operand) {
  fragment_.buffers[operand.address.buffer].last = fragment_.moments;
  return operand;
}

}  // namespace pellucid
