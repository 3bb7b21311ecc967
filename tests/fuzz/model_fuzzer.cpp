// Loads a model and runs it, as written and fully optimized. Any Error is a good answer.

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "core/system/limits.h"
#include "core/system/memory_budget.h"
#include "core/tensor/element_types.h"
#include "core/threads/checkpoint.h"
#include "formats/onnx/encoder.h"
#include "formats/onnx/reader.h"
#include "model_mutator.h"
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
    Engine engine(model, {.optimization = level, .threads = 1});
    // A profile brings in the rules for cost and memory.
    if (level == OptimizationLevel::kAll) engine.start_profiling();
    Feeds feeds;
    for (const ValueInfo& input : engine.inputs()) feeds.emplace(input.name, example_of(input));
    engine.run(feeds);
  } catch (const Error& error) {
    // Users get an error for a list of an absurd size, but the count of memory should come first.
    if (std::string_view(error.what()).ends_with("longer than any memory")) __builtin_trap();
  }
}

/// "" unless `bytes` are a model.
std::string mutant_of(std::span<const std::byte> bytes, uint32_t seed) {
  std::string mutant;
  try {
    Model model = read_onnx(bytes);
    mutate(model, seed);
    onnx::encode_model(model).model.write([&](std::string_view part) { mutant += part; });
  } catch (const Error&) {
    return "";
  }
  return mutant;
}

/// With little memory, no single step is long. The mutator's material does not count.
void limit_memory() {
  set_limits({.folded_bytes = size_t{1} << 18, .memory = held_bytes() + (size_t{4} << 20)});
}

}  // namespace
}  // namespace pellucid

// NOLINTBEGIN(*-identifier-naming): the names are libFuzzer's.

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, uint32_t seed) {
  // Changed bytes are what tests the reader.
  if (seed % 4 == 0) return LLVMFuzzerMutate(data, size, most);
  pellucid::limit_memory();
  const std::string mutant = pellucid::mutant_of(std::as_bytes(std::span(data, size)), seed);
  if (mutant.empty() || mutant.size() > most) return LLVMFuzzerMutate(data, size, most);
  std::ranges::copy(mutant, data);
  return mutant.size();
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace pellucid;
  limit_memory();
  for (const auto level : {OptimizationLevel::kNone, OptimizationLevel::kAll}) {
    load_and_run(std::as_bytes(std::span(data, size)), level);
  }
  return 0;
}

// NOLINTEND(*-identifier-naming)
