#pragma once

#include <forward_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ops/schema/operator.h"
#include "runtime/backend.h"
#include "runtime/plan/fragment.h"
#include "runtime/program.h"
#include "runtime/weights/graph_weights.h"

namespace pellucid {

class KernelCache;
struct ConcatPart;

/// What all plans of one graph are made with.
struct PlanContext {
  const Backend& backend;
  const ProgramOptions& options;
  const GraphWeights& weights;
  KernelCache& kernels;
};

/// A fragment in the making. Back ends use the first half of this interface, the planner the
/// second. Memory that is handed out while a node is lowered stays valid through all that node's
/// actions. It is that of the back end at work: a value that lies in the other's is copied over
/// first.
///
/// Equal nodes share their fragments, so an action keeps neither its node nor a name.
class PlanBuilder {
 public:
  PlanBuilder(const PlanContext& context, Fragment& fragment)
      : context_(context), fragment_(fragment) {}

  const ProgramOptions& options() const { return context_.options; }

  /// Concrete for the inputs and outputs of the node at hand, and for the values of its body.
  const Fact& fact(std::string_view name) { return value(name).fact; }
  /// The facts of a node's inputs, valid until the next call.
  Inputs<Fact> input_facts(const Node& node);
  /// No weight unless the value is known now.
  const Weight& weight(std::string_view name) { return value(name).weight; }
  /// The elements of a known value, or null. They stay in memory with the plan, so a kernel that
  /// packs a value asks for its weight() instead.
  const Tensor* constant(std::string_view name);

  /// A value as it lies.
  Operand input(std::string_view name);
  /// A value dense in `order`. If it is not, it is copied by a step that the profile shows.
  Operand input(std::string_view name, const AxisOrder& order);

  /// Whether the value, or a copy of it, is in this buffer.
  bool lies_in(std::string_view name, int buffer);

  Operand output(std::string_view name, const AxisOrder& order);
  /// Null unless a Concat would like to find this output in its whole. See concat_parts.h.
  const ConcatPart* part_of(std::string_view name) const {
    return name == part_name_ ? part_ : nullptr;
  }
  /// That place, with the channels innermost, for alias(). Nothing if the shapes do not fit.
  std::optional<Operand> place_in_whole(std::string_view name);
  /// Defines an output as a view of memory that exists.
  void alias(std::string_view name, Operand view);
  /// Lets `output` take over the memory of `input` if nothing reads that later and both lie alike.
  /// The node must read each element of that memory only through `input`, before writing it.
  void allow_in_place(const Operand& output, const Operand& input);
  /// Says that the node is right also if `present` starts at the address of the row-major `past`,
  /// as it does when a caller binds one buffer to both.
  void allow_appending(const Operand& present, const Operand& past);
  /// Row-major memory for the node's own use.
  Operand scratch(Shape shape, ElementType type = ElementType::kFloat32);

  /// Makes a constant's plain elements available to actions.
  Address embed(const Weight& weight);
  Address embed(Tensor tensor) { return embed(Weight(std::move(tensor))); }
  /// Weight::packed(), whose time the profile shows as packing.
  Weight packed(const Weight& weight, Packing packing);
  /// Makes an output known.
  void define(std::string_view name, Weight weight);

  /// Adds to the node's step.
  void emit(Action action) {
    emit(std::move(action), on_device_ ? Side::kOnDevice : Side::kOnHost);
  }
  void emit_copy(const Operand& from, const Operand& to) { emit(backend().copy(from, to)); }
  /// Names the algorithm of the node's step, for the profile.
  void name_kernel(std::string kernel);
  /// The same for a step that is named after its kind.
  void name_kernel(StepKind kind);
  /// For a step whose products are not those of float32. The profile rates it against the peak of
  /// that arithmetic, and `verify` allows for its rounding.
  void set_arithmetic(Arithmetic arithmetic) { arithmetic_ = arithmetic; }
  /// For a step whose algorithm does other arithmetic than the direct method. Calls add up.
  void count_executed_flops(int64_t flops) { executed_flops_ += flops; }

  // For the planner.

  const PlanContext& context() const { return context_; }
  /// A fact that has a value becomes a new weight, unless `weight` says which one it is.
  void define(std::string_view name, Fact fact, Weight weight = {});
  /// Before all else, defines an input. Its forms lie in `buffers`, which count up from 0.
  void import(std::string_view name, const ValueState& state, std::span<const int> buffers);
  /// After importing its whole.
  void set_part(std::string_view name, const ConcatPart& part) {
    part_name_ = name;
    part_ = &part;
  }
  /// Records that the step at hand has copied a value.
  void add_form(std::string_view name, Operand copy) {
    value(name).forms.push_back(std::move(copy));
  }
  /// For an action that does keep its node.
  void keep_private() { fragment_.is_private = true; }
  void add_branch(const Graph& branch) { fragment_.branches.push_back(&branch); }
  /// Chooses the back end at work: the accelerator or the host's.
  void work_on_device(bool on_device) { on_device_ = on_device; }
  /// Chooses the one in whose memory a value lies.
  void follow(std::string_view name);
  const Backend& backend() const;
  /// Everything planned between these two calls is one step.
  void begin_step(const Node& node);
  void end_step();
  /// Makes a value the fragment's result.
  void hand_on(std::string_view name, bool on_device);
  const PlannedValues& values() const { return fragment_.values; }

 private:
  PlannedValue& value(std::string_view name);
  Address add_buffer(Buffer buffer);
  Operand allocate(ElementType type, Shape shape, const AxisOrder& order);
  Operand touched(Operand operand);
  void emit(Action action, Side side);
  /// Whether the back end at work can read it.
  bool is_at_hand(const Operand& form) const;
  /// Gives a value a form at hand, in `order` if that takes no further copy.
  Operand fetch(std::string_view name, const AxisOrder& order);
  /// Copies a dense form of a value between memories, in a step of its own.
  Operand transfer(std::string_view name, const Operand& source, Buffer::Home home);
  void add_copy_step(std::string_view name, const Operand& copy, Step step);

  const PlanContext& context_;
  Fragment& fragment_;
  bool on_device_ = false;
  const Node* node_ = nullptr;
  std::string_view part_name_;
  const ConcatPart* part_ = nullptr;
  StepKind kind_ = StepKind::kCompute;
  std::string kernel_;
  Arithmetic arithmetic_ = Arithmetic::kFloat32;
  int64_t executed_flops_ = 0;
  std::vector<const Fact*> input_facts_;
  /// Those among them of large weights, with elements that the plan must not keep.
  std::forward_list<Fact> lent_facts_;
};

}  // namespace pellucid
