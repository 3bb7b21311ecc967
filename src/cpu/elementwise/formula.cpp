#include "cpu/elementwise/formula.h"

#include <array>
#include <unordered_map>

#include "cpu/elementwise/loop_nest.h"

namespace pellucid::cpu {
namespace {

/// Where a term is while a piece is computed.
struct Place {
  /// An operand's position in the loop nest, or else a slot of the thread's scratch memory.
  int index = 0;
  bool in_scratch = false;
  Address address;
};

struct Instruction {
  Formula::Operation operation;
  std::array<Place, 4> arguments;
  Place result;
};

struct FormulaAction {
  const kernels::Kernels& kernels;
  LoopNest nest;
  std::vector<Instruction> instructions;
  Address scratch;
  int64_t slots;

  void operator()(const Frame& frame) const {
    nest.for_each_piece(frame.threads, [&](const LoopNest::Piece& piece, int thread_id) {
      const auto block = [&](const Place& place) -> kernels::Block {
        if (place.in_scratch) {
          return {frame.at(scratch) + (thread_id * slots + place.index) * LoopNest::kPieceSize,
                  piece.columns, piece.rows, piece.columns};
        }
        return {frame.at(place.address) + nest.offset(place.index, piece),
                nest.row_stride(place.index), piece.rows, piece.columns};
      };
      const auto source = [&](const Place& place) -> kernels::Source {
        const kernels::Block found = block(place);
        return {found.data, found.stride,
                !place.in_scratch && nest.column_stride(place.index) == 0};
      };
      for (const auto& [operation, arguments, result] : instructions) {
        const auto& [a, b, c, d] = arguments;
        if (const auto* function = std::get_if<kernels::Function>(&operation)) {
          kernels.unary(*function, source(a), block(result));
        } else if (const auto* binary = std::get_if<kernels::Binary>(&operation)) {
          kernels.binary(*binary, source(a), source(b), block(result));
        } else if (const auto* bounds = std::get_if<Formula::Rescale>(&operation)) {
          kernels.rescale({source(b), source(c), source(d), bounds->least, bounds->most}, source(a),
                          block(result));
        } else {
          kernels.affine(source(a), source(b), source(c), block(result));
        }
      }
    });
  }
};

}  // namespace

AxisOrder prevailing_order(std::span<const std::string> names, const Shape& shape,
                           PlanBuilder& builder) {
  Operand largest = builder.input(names.front());
  for (const std::string& name : names.subspan(1)) {
    if (Operand other = builder.input(name); other.size() > largest.size()) largest = other;
  }
  return largest.broadcast(shape).order();
}

Operand streamed(std::string_view name, const Operand& output, PlanBuilder& builder) {
  Operand operand = builder.input(name);
  const AxisOrder order = output.order();
  const auto innermost =
      std::find_if(order.rbegin(), order.rend(), [&](int axis) { return output.shape[axis] > 1; });
  if (innermost == order.rend()) return operand;
  const int64_t stride = operand.broadcast(output.shape).strides[*innermost];
  if (stride == 0 || stride == 1) return operand;

  AxisOrder own;
  const int missing = output.rank() - operand.rank();
  for (const int axis : order) {
    if (axis >= missing) own.push_back(axis - missing);
  }
  return builder.input(name, own);
}

Formula::Term Formula::input(Operand operand) { return add({std::move(operand)}); }

Formula::Term Formula::apply(kernels::Function function, Term x) {
  const auto* before = std::get_if<Rescale>(&steps_[x].operation);
  if (function.kind == kernels::Unary::kClamp && before != nullptr && *before == Rescale{}) {
    // A step of its own, since `x` may have other readers. If not, emit() leaves `x` out.
    return add({{}, Rescale{function.alpha, function.beta}, steps_[x].arguments});
  }
  return add({{}, function, {x, x, x, x}});
}

Formula::Term Formula::apply(kernels::Binary operation, Term a, Term b) {
  return add({{}, operation, {a, b, b, b}});
}

Formula::Term Formula::affine(Term x, Term scale, Term shift) {
  return add({{}, Affine{}, {x, scale, shift, shift}});
}

Formula::Term Formula::rescale(Term x, Term center, Term scale, Term shift) {
  return add({{}, Rescale{}, {x, center, scale, shift}});
}

Formula::Term Formula::add(Step step) {
  steps_.push_back(std::move(step));
  return static_cast<Term>(steps_.size()) - 1;
}

void Formula::emit(const Target& target, const Operand& output) const {
  std::vector<size_t> last_use(steps_.size());
  std::vector<const Operand*> inputs;
  for (size_t i = 0; i < steps_.size(); ++i) {
    if (steps_[i].operand) {
      inputs.push_back(&*steps_[i].operand);
    } else {
      for (const Term argument : steps_[i].arguments) last_use[argument] = i;
    }
  }

  std::vector<Layout> layouts{output};
  std::vector<Place> places;
  std::vector<Instruction> instructions;
  // By slot, the last step that reads what it holds.
  std::vector<size_t> taken_until;
  for (size_t i = 0; i < steps_.size(); ++i) {
    const auto& [operand, operation, arguments] = steps_[i];
    if (operand) {
      places.push_back({static_cast<int>(layouts.size()), false, operand->address});
      layouts.push_back(operand->broadcast(output.shape));
      continue;
    }
    Place result{0, false, output.address};
    if (i + 1 < steps_.size()) {
      if (last_use[i] == 0) {
        places.emplace_back();
        continue;
      }
      const auto free = std::ranges::find_if(taken_until, [i](size_t until) { return until <= i; });
      result = {static_cast<int>(free - taken_until.begin()), true};
      (free == taken_until.end() ? taken_until.emplace_back() : *free) = last_use[i];
    }
    const auto& [a, b, c, d] = arguments;
    instructions.push_back({operation, {places[a], places[b], places[c], places[d]}, result});
    places.push_back(result);
  }

  // By buffer, the one way in which the inputs see it; null if they see it in several.
  std::unordered_map<int, const Operand*> views;
  for (const Operand* input : inputs) {
    const Operand*& view = views.try_emplace(input->address.buffer, input).first->second;
    if (view != nullptr && *view != *input) view = nullptr;
  }
  for (const Operand* input : inputs) {
    if (views[input->address.buffer] != nullptr) target.builder.allow_in_place(output, *input);
  }
  const auto slots = std::ssize(taken_until);
  const Address scratch =
      slots == 0 ? Address{}
                 : target.builder.scratch({target.threads(), slots, LoopNest::kPieceSize}).address;
  LoopNest nest(layouts, output.order());
  nest.prefer_many_rows();
  target.builder.emit(
      FormulaAction{target.kernels, std::move(nest), std::move(instructions), scratch, slots});
}

}  // namespace pellucid::cpu
