#include "tools/run/generated_inputs.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <random>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "core/tensor/element_types.h"
#include "tools/render/names.h"
#include "tools/run/input_readers.h"

namespace pellucid {
namespace {

using Domain = InputDemand::Domain;

/// Below the size of any vocabulary, for a model whose table cannot be seen.
constexpr int64_t kIdsBelow = 100;

/// The standard fixes the output of this engine and of seed_seq, but not that of distributions.
std::mt19937 random_bits_for(const std::string& name) {
  const std::vector<uint8_t> bytes(name.begin(), name.end());
  std::seed_seq seed(bytes.begin(), bytes.end());
  return std::mt19937(seed);
}

template <typename T, typename Next>
Tensor filled(ElementType type, const Shape& shape, Next next) {
  Tensor tensor(kElementTypeOf<T>, shape);
  std::ranges::generate(tensor.values<T>(), next);
  return convert(tensor, type);
}

GeneratedInput random_reals(const std::string& name, ElementType type, const Shape& shape,
                            Domain domain) {
  const float least = domain == Domain::kAny ? -1 : domain == Domain::kPositive ? 0.5F : 1;
  const float width = domain == Domain::kAny ? 2 : 1;
  // 24 bits, so that the arithmetic is exact, or rounds once.
  const auto next = [=, bits = random_bits_for(name)]() mutable {
    return static_cast<float>(bits() >> 8) * 0x1p-24F * width + least;
  };
  return {filled<float>(type, shape, next),
          fmt::format("random in [{}, {})", least, least + width)};
}

GeneratedInput random_integers(const std::string& name, ElementType type, const Shape& shape,
                               int64_t least, int64_t below) {
  const auto next = [bits = random_bits_for(name), least, below]() mutable {
    return least + static_cast<int64_t>(bits()) % (below - least);
  };
  return {filled<int64_t>(type, shape, next), fmt::format("random in [{}, {})", least, below)};
}

GeneratedInput positions(ElementType type, const Shape& shape, std::optional<int64_t> table_rows) {
  const int64_t length = shape.empty() ? 1 : shape.back();
  const auto next = [length, period = table_rows.value_or(length), index = int64_t{0}]() mutable {
    return index++ % length % period;
  };
  return {filled<int64_t>(type, shape, next), "counting up from 0"};
}

GeneratedInput random_words(const std::string& name, const Shape& shape) {
  constexpr std::array kWords = {"the", "one", "red", "day", "good", "time", "water", "people"};
  const auto next = [&kWords, bits = random_bits_for(name)]() mutable {
    return kWords[bits() % kWords.size()];
  };
  return {filled<std::string>(ElementType::kString, shape, next), "random words"};
}

int64_t usual_bound(ElementType type) {
  if (type == ElementType::kBool) return 2;
  if (type == ElementType::kUint8) return 256;  // Pixels.
  if (kSubByteIntegers.contains(type)) return int64_t{1} << (stored_bits_of(type) - 1);
  return kIdsBelow;
}

}  // namespace

GeneratedInput generate_input(const Graph& graph, const std::string& name, ElementType type,
                              const Shape& shape) {
  if (type == ElementType::kString) return random_words(name, shape);
  if (!(kNarrowTypes | kRunnableTypes).contains(type)) {
    fail(ErrorKind::kUnsupported, "cannot generate {} values", name_of(type));
  }
  const std::string hint = lower_case(name);
  const auto [domain, rows] = demand_on(graph, name);
  if (domain == Domain::kAxes) return positions(type, shape, std::nullopt);
  if (domain == Domain::kOnes || (mentions(hint, {"mask"}) && !mentions(hint, {"masked"}))) {
    return {filled<float>(type, shape, [] { return 1.0F; }), "all ones"};
  }
  if ((kSmallFloats | (kFloats + kHalfTypes)).contains(type))
    return random_reals(name, type, shape, domain);
  if (mentions(hint, {"token_type", "type_id", "segment", "use_cache"})) {
    return {filled<float>(type, shape, [] { return 0.0F; }), "all zeros"};
  }
  if (mentions(hint, {"position", "pos_id"})) return positions(type, shape, rows);
  const int64_t below = std::min(usual_bound(type), rows.value_or(INT64_MAX));
  return random_integers(name, type, shape, domain == Domain::kAny || below < 2 ? 0 : 1, below);
}

}  // namespace pellucid
