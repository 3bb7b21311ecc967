#include "tools/run/outputs.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <type_traits>
#include <unordered_map>
#include <unordered_set>

#include <fmt/core.h>

#include "core/numeric/convert.h"
#include "core/tensor/element_types.h"
#include "tools/render/names.h"

namespace pellucid {
namespace {

constexpr size_t kFirstValues = 6;
constexpr size_t kFirstItems = 3;
constexpr size_t kLongestFileStem = 100;

template <typename T>
Scalar scalar_of(T value) {
  if constexpr (std::is_floating_point_v<T> || std::is_same_v<T, bool>) {
    return value;
  } else {
    return static_cast<std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>(value);
  }
}

template <typename T>
void summarize_values(std::span<const T> values, TensorSummary& summary) {
  for (const T value : values.first(std::min(values.size(), kFirstValues))) {
    summary.first_values.push_back(scalar_of(value));
  }
  bool any = false;
  T least{};
  T most{};
  for (const T value : values) {
    if (std::isnan(static_cast<double>(value))) {
      ++summary.nan_count;
      continue;
    }
    least = any ? std::min(least, value) : value;
    most = any ? std::max(most, value) : value;
    any = true;
  }
  if (any) summary.range = Range{scalar_of(least), scalar_of(most)};
}

std::string file_stem(const std::string& output) {
  std::string stem = output.substr(0, kLongestFileStem);
  for (char& c : stem) {
    const bool plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
    const bool plain_inside = (c == '.' || c == '-') && &c != stem.data();
    if (!plain && !plain_inside) c = '_';
  }
  return stem.empty() ? "output" : stem;
}

}  // namespace

TensorSummary summarize(const Tensor& tensor) {
  TensorSummary summary{.type = tensor.type(), .shape = tensor.shape(), .size = tensor.size()};
  if (kContainers.contains(tensor.type())) {
    const std::span<const Tensor> items = tensor.items();
    summary.size = tensor.type() == ElementType::kMap ? items[0].size() : std::ssize(items);
    for (const Tensor& item : items.first(std::min(items.size(), kFirstItems))) {
      summary.first_items.push_back(summarize(item));
    }
    return summary;
  }
  if (tensor.type() == ElementType::kString) {
    const std::span<const std::string> texts = tensor.values<std::string>();
    summary.first_values.assign(texts.begin(),
                                texts.begin() + std::min(texts.size(), kFirstValues));
    return summary;
  }
  if (!kTensorTypes.contains(tensor.type())) return summary;
  const Tensor wide = widened(tensor);
  visit_type(kNumbers + kBools, wide.type(),
             [&]<typename T>(T) { summarize_values(wide.values<T>(), summary); });
  return summary;
}

Tensor widened(const Tensor& tensor) {
  if (kSubByteIntegers.contains(tensor.type())) return convert(tensor, ElementType::kInt8);
  const bool is_small_float = (kSmallFloats | kHalfTypes).contains(tensor.type());
  return is_small_float ? convert(tensor, ElementType::kFloat32) : tensor;
}

std::vector<std::string> output_file_names(const std::vector<std::string>& outputs) {
  std::vector<std::string> names(outputs.size());
  std::unordered_set<std::string> taken;
  std::unordered_map<std::string, int> repeats;
  // The names that are plain already choose first, so that none finds another's values under it.
  for (const bool plain_turn : {true, false}) {
    for (size_t index = 0; index < outputs.size(); ++index) {
      const std::string stem = file_stem(outputs[index]);
      std::string name = stem;
      if (plain_turn) {
        if (stem != outputs[index] || !taken.insert(lower_case(name)).second) continue;
      } else {
        if (!names[index].empty()) continue;
        while (!taken.insert(lower_case(name)).second) {
          name = fmt::format("{}_{}", stem, ++repeats[lower_case(stem)] + 1);
        }
      }
      names[index] = name + ".npy";
    }
  }
  return names;
}

}  // namespace pellucid
