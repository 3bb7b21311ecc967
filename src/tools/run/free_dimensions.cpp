#include "tools/run/free_dimensions.h"

#include <algorithm>
#include <optional>

#include "core/fail.h"
#include "graph/graph.h"
#include "tools/render/names.h"
#include "tools/run/head_sizes.h"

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

enum class Length { kNone, kPast, kTokens, kTotal };

/// Which of a decoder's lengths a dimension is. Exporters write "past_sequence_length + 1" for the
/// total, however many new tokens there are.
Length length_of(const Dimension& dimension) {
  const std::string name = lower_case(dimension.name);
  if (dimension.size || mentions(name, {"batch"})) return Length::kNone;
  if (name.starts_with("past") && !mentions(name, {"+"})) {
    return mentions(name, {"encoder"}) ? Length::kNone : Length::kPast;
  }
  if (name == "total") return Length::kTotal;
  if (!mentions(name, {"seq", "length", "token"}) || mentions(name, {"encoder"})) {
    return Length::kNone;
  }
  return mentions(name, {"past", "total"}) ? Length::kTotal : Length::kTokens;
}

std::optional<int64_t> default_by_name(const std::string& name) {
  if (mentions(name, {"batch"})) return kBatch;
  if (mentions(name, {"channel"})) return kChannels;
  if (mentions(name, {"height", "width"})) return kImageSide;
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

FreeDimensions::FreeDimensions(const Graph& graph) : head_sizes_(free_head_sizes(graph)) {
  for (const auto& [name, type, doc, metadata] : graph.inputs) {
    if (name.ends_with("input_ids") && type.shape && type.shape->size() == 2 && !tokens_) {
      tokens_ = type.shape->back().size;
    }
  }
}

void FreeDimensions::learn(const ValueInfo& input, const Shape& shape) {
  if (!input.shape || input.shape->size() != shape.size()) return;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if ((*input.shape)[axis].size) continue;
    sizes_.try_emplace(key_of(*input.shape, axis), Size{shape[axis], true});
    const Length length = length_of((*input.shape)[axis]);
    if (length == Length::kPast) past_ = shape[axis];
    if (length == Length::kTokens) tokens_ = shape[axis];
    if (length == Length::kTotal) total_ = shape[axis];
  }
}

int64_t FreeDimensions::usual_size(const ValueInfo& input, size_t axis) const {
  const Dimension& dimension = (*input.shape)[axis];
  const Length length = length_of(dimension);
  if (length == Length::kTotal) return past_.value_or(0) + tokens_.value_or(kSequence);
  if (length == Length::kPast && total_ && tokens_) return std::max<int64_t>(*total_ - *tokens_, 0);
  if (length == Length::kTokens && total_ && !tokens_) {
    return std::max<int64_t>(*total_ - past_.value_or(0), 1);
  }
  return default_by_name(lower_case(dimension.name)).value_or(default_by_place(*input.shape, axis));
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
    // Layers may differ in it, though they give it one name.
    if (axis + 1 == declared.size() && head_sizes_.contains(input.name)) {
      chosen.shape.push_back(head_sizes_.at(input.name));
      continue;
    }
    const int64_t usual = usual_size(input, axis);
    const Size size = sizes_.try_emplace(key_of(declared, axis), Size{usual, false}).first->second;
    chosen.shape.push_back(size.value);
    if (!size.given) chosen.defaulted.push_back({axis, dimension.name, size.value});
  }
  return chosen;
}

}  // namespace pellucid
