#include "tools/run/free_dimensions.h"

#include <optional>

#include "core/fail.h"
#include "tools/render/names.h"

namespace pellucid {
namespace {

constexpr int64_t kBatch = 1;
constexpr int64_t kChannels = 3;
constexpr int64_t kImageSide = 224;
constexpr int64_t kVolumeSide = 32;
constexpr int64_t kSequence = 128;

/// Equal for the dimensions that must agree.
std::string key_of(const std::vector<Dimension>& declared, size_t axis) {
  if (!declared[axis].name.empty()) return "named " + declared[axis].name;
  std::string key = fmt::format("axis {} of", axis);
  for (const Dimension& other : declared) key += fmt::format(" {}", other.size.value_or(-1));
  return key;
}

std::optional<int64_t> default_by_name(const std::string& name) {
  if (mentions(name, {"batch"})) return kBatch;
  if (mentions(name, {"channel"})) return kChannels;
  if (mentions(name, {"height", "width"})) return kImageSide;
  // With an empty cache, a decoder's total length is that of its sequence.
  if (name.starts_with("past") && !mentions(name, {"+"})) return 0;
  if (mentions(name, {"seq", "length", "token"})) return kSequence;
  return std::nullopt;
}

int64_t default_by_place(const std::vector<Dimension>& declared, size_t axis) {
  if (axis == 0 && declared.size() > 1) return kBatch;
  if (declared.size() < 4) return kSequence;
  const std::optional<int64_t> last = declared.back().size;
  const bool channels_last = last && *last <= 4;
  if (axis == 1 && !channels_last) return kChannels;
  return declared.size() == 4 ? kImageSide : kVolumeSide;
}

}  // namespace

void FreeDimensions::learn(const ValueInfo& input, const Shape& shape) {
  if (!input.shape || input.shape->size() != shape.size()) return;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (!(*input.shape)[axis].size) {
      sizes_.try_emplace(key_of(*input.shape, axis), Size{shape[axis], true});
    }
  }
}

ChosenShape FreeDimensions::choose(const ValueInfo& input) {
  if (!input.shape) {
    fail(ErrorKind::kInvalidArgument, "the model declares no shape: give --shape or --input");
  }
  const std::vector<Dimension>& declared = *input.shape;
  ChosenShape chosen;
  for (size_t axis = 0; axis < declared.size(); ++axis) {
    const Dimension& dimension = declared[axis];
    if (dimension.size) {
      chosen.shape.push_back(*dimension.size);
      continue;
    }
    const int64_t usual =
        default_by_name(lower_case(dimension.name)).value_or(default_by_place(declared, axis));
    const Size size = sizes_.try_emplace(key_of(declared, axis), Size{usual, false}).first->second;
    chosen.shape.push_back(size.value);
    if (!size.given) chosen.defaulted.push_back({axis, dimension.name, size.value});
  }
  return chosen;
}

}  // namespace pellucid
