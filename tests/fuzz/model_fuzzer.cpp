// Loads a model and runs it, as written and fully optimized. Any Error is a good answer.

#include <cstdint>
#include <span>

#include "core/checkpoint.h"
#include "core/convert.h"
#include "core/element_types.h"
#include "core/fail.h"
#include "core/limits.h"
#include "session/engine.h"

namespace pellucid {
namespace {

/// An endless Loop is valid ONNX.
class StepBudget final : public Supervisor {
 public:
  void check() override {
    if (--left_ < 0) fail(ErrorKind::kRuntime, "the budget of steps is spent");
  }

 private:
  int left_ = 1000;
};

Tensor example_of(const ValueInfo& input) {
  switch (input.type) {
    case ElementType::kSequence:
      return Tensor::sequence({example_of(input.content.at(0)), example_of(input.content.at(0))});
    case ElementType::kOptional:
      return Tensor::optional(example_of(input.content.at(0)));
    case ElementType::kMap:
      return Tensor::map(example_of(input.content.at(0)), example_of(input.content.at(1)));
    default:
      break;
  }
  Shape shape;
  for (const Dimension& axis : input.shape.value_or(std::vector<Dimension>(1))) {
    shape.push_back(axis.size.value_or(3));
  }
  if (input.type == ElementType::kString) return {input.type, shape};
  // Small enough to serve as sizes, axes and indices.
  Tensor numbers(ElementType::kInt8, shape);
  int next = 0;
  for (int8_t& number : numbers.values<int8_t>()) number = static_cast<int8_t>(++next % 3);
  return convert(numbers, input.type);
}

void load_and_run(std::span<const std::byte> model, OptimizationLevel level) {
  try {
    StepBudget budget;
    const Engine engine(model, {.optimization = level, .threads = 1});
    Feeds feeds;
    for (const ValueInfo& input : engine.inputs()) feeds.emplace(input.name, example_of(input));
    engine.run(feeds);
  } catch (const Error&) {
    return;
  }
}

}  // namespace
}  // namespace pellucid

// NOLINTNEXTLINE(*-identifier-naming): libFuzzer calls it by this name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace pellucid;
  // With little memory, no single step is long.
  set_limits({.folded_bytes = size_t{1} << 18, .memory = size_t{4} << 20});
  for (const auto level : {OptimizationLevel::kNone, OptimizationLevel::kAll}) {
    load_and_run(std::as_bytes(std::span(data, size)), level);
  }
  return 0;
}
