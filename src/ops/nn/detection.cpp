// What object detectors do with boxes: pool the features inside them, and drop those that overlap.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "core/fail.h"
#include "ops/math/arithmetic.h"
#include "ops/nn/stencil.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"
#include "ops/tensor/movement.h"

namespace pellucid {
namespace {

/// The rule of an operator that pools each of the regions, rows of `numbers`, to `bins`.
Fact pooled_regions(Inputs<Fact> inputs, int64_t numbers, const Shape& bins) {
  require_same_type(inputs, 0, 2);
  require_rank(inputs[0], 4, "the input");
  require_rank(inputs[1], 2, "the regions");
  if (bins.size() != 2 || bins[0] < 1 || bins[1] < 1) {
    fail(ErrorKind::kInvalidGraph, "a region must be pooled to two positive sizes, not to {}",
         to_string(bins));
  }
  const Dims regions = inputs[1].dims.value_or(Dims(2));
  if (regions[1].differs_from(numbers)) {
    fail(ErrorKind::kRuntime, "a region must have {} numbers, but has {}", numbers,
         regions[1].number());
  }
  const Dim channels = inputs[0].dims ? (*inputs[0].dims)[1] : Dim();
  return {.type = inputs[0].type, .dims = Dims{regions[0], channels, bins[0], bins[1]}};
}

/// Where the first channel of an image starts in `x`.
int64_t image_start(const Tensor& x, double image) {
  if (!(image >= 0 && image < static_cast<double>(x.shape()[0]))) {
    fail(ErrorKind::kRuntime, "a region is in image {} of a batch of {}", image, x.shape()[0]);
  }
  return static_cast<int64_t>(image) * (x.size() / x.shape()[0]);
}

/// The samples of one bin of RoiAlign along one axis.
struct BinSamples {
  /// Two for each sample that is on the image.
  std::vector<Tap> taps;
  /// With those that are off it, which count as zero.
  double count = 0;

  bool has_zeros() const { return static_cast<double>(taps.size()) < 2 * count || count < 1; }
};

class RegionAligner {
 public:
  explicit RegionAligner(const Node& node)
      : averages_(choice_of(node, "mode", {"avg", "max"}) == 0),
        shifts_(node.opset >= 16 && choice_of(node, "coordinate_transformation_mode",
                                              {"half_pixel", "output_half_pixel"}) == 0),
        scale_(attribute<float>(node, "spatial_scale")),
        samples_(attribute<int64_t>(node, "sampling_ratio")) {
    constexpr int64_t kMostSamples = 1024;
    if (samples_ > kMostSamples) {
      fail(ErrorKind::kInvalidGraph, "'sampling_ratio' must be at most {}, but is {}", kMostSamples,
           samples_);
    }
  }

  bool averages() const { return averages_; }
  /// Along one axis; a guess where that depends on the region.
  int64_t usual_samples() const { return samples_ > 0 ? samples_ : 2; }

  /// Cuts [from, to] of an axis of `size` into `bins`.
  std::vector<BinSamples> bins_of(double from, double to, int64_t bins, int64_t size) const {
    const double start = from * scale_ - (shifts_ ? 0.5 : 0);
    const double length = (to - from) * scale_;
    const double bin = (shifts_ ? length : std::max(length, 1.0)) / static_cast<double>(bins);
    std::vector<BinSamples> result(bins);
    for (int64_t i = 0; i < bins && size > 0; ++i) {
      result[i] = samples_of(start + static_cast<double>(i) * bin, bin, static_cast<double>(size));
    }
    return result;
  }

 private:
  BinSamples samples_of(double start, double length, double size) const {
    if (!std::isfinite(start)) {
      return {std::vector<Tap>(2, {0, std::numeric_limits<double>::quiet_NaN()}), 1};
    }
    BinSamples bin{.count = samples_ > 0 ? static_cast<double>(samples_) : std::ceil(length)};
    const double step = length / bin.count;
    // Adaptive samples are over half a pixel apart. A huge region must not take long for those
    // that are off the image.
    const bool is_huge = samples_ <= 0 && bin.count > 2 * size + 8;
    const double skipped = is_huge ? std::max(0.0, std::floor((-2 - start) / step)) : 0;
    const double visited = is_huge ? std::min(bin.count - skipped, 2 * size + 8) : bin.count;
    for (int64_t i = 0; static_cast<double>(i) < visited; ++i) {
      const double at = start + (skipped + static_cast<double>(i) + 0.5) * step;
      if (!(at >= -1 && at <= size)) continue;
      const double inside = std::clamp(at, 0.0, size - 1);
      const double low = std::floor(inside);
      bin.taps.push_back({static_cast<int64_t>(low), 1 - (inside - low)});
      bin.taps.push_back({static_cast<int64_t>(std::ceil(inside)), inside - low});
    }
    return bin;
  }

  bool averages_;
  bool shifts_;
  double scale_;
  int64_t samples_;
};

void infer_roi_align(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  [[maybe_unused]] const RegionAligner checked(node);
  outputs[0] = pooled_regions(
      inputs, 4,
      {attribute<int64_t>(node, "output_height"), attribute<int64_t>(node, "output_width")});
  require_type(inputs[2], kIndexTypes, "batch_indices");
  require_rank(inputs[2], 1, "batch_indices");
  if (!inputs[2].dims) return;
  Dim& regions = outputs[0].dims->front();
  regions = merge_dims(regions, inputs[2].dims->front(), "the numbers of regions and of indices");
}

/// As ONNX's conformance test has it, the largest term of any sample, not the largest sample.
double largest_term(const double* plane, int64_t width, const BinSamples& down,
                    const BinSamples& across) {
  double most = down.has_zeros() || across.has_zeros() ? 0 : kBottom<double>;
  for (const Tap& y : down.taps) {
    for (const Tap& x : across.taps) {
      most = kMaximum(most, y.weight * x.weight * plane[y.position * width + x.position]);
    }
  }
  return most;
}

void add_mean(const BinSamples& bin, int64_t size, Stencil& stencil) {
  for (const Tap& tap : bin.taps) stencil.add_tap(tap.position, tap.weight / bin.count);
  stencil.end_axis(size);
}

void run_roi_align(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const RegionAligner aligner(node);
  const int64_t height = inputs[0].shape()[2];
  const int64_t width = inputs[0].shape()[3];
  const Shape& shape = outputs[0].shape();
  const std::vector<double> x = to_doubles(inputs[0]);
  const std::vector<double> regions = to_doubles(inputs[1]);
  const std::vector<double> images = to_doubles(inputs[2]);
  std::vector<double> y(outputs[0].size());
  std::vector<Stencil> means(aligner.averages() ? shape[2] * shape[3] : 0);
  double* next = y.data();
  for (int64_t region = 0; region < shape[0]; ++region) {
    const double* box = &regions[4 * region];
    const auto down = aligner.bins_of(box[1], box[3], shape[2], height);
    const auto across = aligner.bins_of(box[0], box[2], shape[3], width);
    for (int64_t i = 0; i < std::ssize(means); ++i) {
      means[i].reset();
      add_mean(down[i / shape[3]], height, means[i]);
      add_mean(across[i % shape[3]], width, means[i]);
    }
    const double* plane = x.data() + image_start(inputs[0], images[region]);
    for (int64_t channel = 0; channel < shape[1]; ++channel, plane += height * width) {
      for (int64_t i = 0; i < shape[2] * shape[3]; ++i) {
        *next++ = aligner.averages()
                      ? means[i].value_in(plane)
                      : largest_term(plane, width, down[i / shape[3]], across[i % shape[3]]);
      }
    }
  }
  store_doubles(std::move(y), outputs[0]);
}

int64_t roi_align_flops(const Node& node, Inputs<Fact> /*inputs*/, std::span<const Fact> outputs) {
  const int64_t samples = RegionAligner(node).usual_samples();
  return saturating_product({8, samples, samples, size_of(outputs[0])});
}

void infer_max_roi_pool(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  outputs[0] = pooled_regions(inputs, 5, node.attributes.required<Shape>("pooled_shape"));
}

struct PixelRange {
  int64_t begin = 0;
  int64_t end = 0;
};

/// Cuts the pixels `from` to `to`, both included, into `bins`, and clips those to `size`.
std::vector<PixelRange> pixel_bins(double from, double to, int64_t bins, int64_t size) {
  const double start = std::round(from);
  const double length = std::max(std::round(to) - start + 1, 1.0);
  const auto edge = [&](int64_t i) {
    return start + static_cast<double>(i) * length / static_cast<double>(bins);
  };
  const auto clipped = [&](double position) {
    return position > 0 ? static_cast<int64_t>(std::min(position, static_cast<double>(size))) : 0;
  };
  std::vector<PixelRange> ranges(bins);
  for (int64_t i = 0; i < bins; ++i) {
    ranges[i] = {clipped(std::floor(edge(i))), clipped(std::ceil(edge(i + 1)))};
  }
  return ranges;
}

/// Zero for no pixels.
double largest_pixel(const double* plane, int64_t width, PixelRange down, PixelRange across) {
  if (down.end <= down.begin || across.end <= across.begin) return 0;
  double most = kBottom<double>;
  for (int64_t y = down.begin; y < down.end; ++y) {
    for (int64_t x = across.begin; x < across.end; ++x) most = kMaximum(most, plane[y * width + x]);
  }
  return most;
}

void run_max_roi_pool(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const double scale = attribute<float>(node, "spatial_scale");
  const int64_t height = inputs[0].shape()[2];
  const int64_t width = inputs[0].shape()[3];
  const Shape& shape = outputs[0].shape();
  const std::vector<double> x = to_doubles(inputs[0]);
  const std::vector<double> regions = to_doubles(inputs[1]);
  std::vector<double> y(outputs[0].size());
  double* next = y.data();
  for (int64_t region = 0; region < shape[0]; ++region) {
    const double* box = &regions[5 * region + 1];
    const auto rows = pixel_bins(box[1] * scale, box[3] * scale, shape[2], height);
    const auto columns = pixel_bins(box[0] * scale, box[2] * scale, shape[3], width);
    const double* plane = x.data() + image_start(inputs[0], regions[5 * region]);
    for (int64_t channel = 0; channel < shape[1]; ++channel, plane += height * width) {
      for (const PixelRange down : rows) {
        for (const PixelRange across : columns) *next++ = largest_pixel(plane, width, down, across);
      }
    }
  }
  store_doubles(std::move(y), outputs[0]);
}

void infer_suppression(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  attribute<bool>(node, "center_point_box");
  require_same_type(inputs, 0, 2);
  require_rank(inputs[0], 3, "the boxes");
  require_rank(inputs[1], 3, "the scores");
  const Dims boxes = inputs[0].dims.value_or(Dims(3));
  const Dims scores = inputs[1].dims.value_or(Dims(3));
  merge_dims(boxes[0], scores[0], "the batches of the boxes and of the scores");
  merge_dims(boxes[1], scores[2], "the numbers of boxes and of scores");
  if (boxes[2].differs_from(4)) {
    fail(ErrorKind::kRuntime, "a box must have 4 numbers, but has {}", boxes[2].number());
  }
  constexpr std::array kNames = {"max_output_boxes_per_class", "iou_threshold", "score_threshold"};
  for (size_t i = 0; i < kNames.size(); ++i) {
    const Fact* input = inputs.find(i + 2);
    if (input == nullptr) continue;
    require_type(*input, TypeSet(i == 0 ? ElementType::kInt64 : ElementType::kFloat32), kNames[i]);
    require_one_element(*input, kNames[i]);
  }
  outputs[0] = {.type = ElementType::kInt64, .dims = Dims{Dim(), 3}};
}

/// In float32, as the threshold is: an overlap that equals it must compare as equal.
class Box {
 public:
  Box(const float* numbers, bool is_centred) {
    for (int axis = 0; axis < 2; ++axis) {
      const float a = numbers[axis];
      const float b = numbers[axis + 2];
      low_[axis] = is_centred ? a - b / 2 : std::min(a, b);
      high_[axis] = is_centred ? a + b / 2 : std::max(a, b);
    }
    area_ = (high_[0] - low_[0]) * (high_[1] - low_[1]);
  }

  /// Intersection over union.
  float overlap(const Box& other) const {
    float shared = 1;
    for (int axis = 0; axis < 2; ++axis) {
      const float length =
          std::min(high_[axis], other.high_[axis]) - std::max(low_[axis], other.low_[axis]);
      if (!(length > 0)) return 0;
      shared *= length;
    }
    return shared / (area_ + other.area_ - shared);
  }

 private:
  std::array<float, 2> low_{};
  std::array<float, 2> high_{};
  float area_ = 0;
};

void run_suppression(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  const bool is_centred = attribute<bool>(node, "center_point_box");
  const int64_t most = inputs.find(2) != nullptr ? inputs[2].values<int64_t>()[0] : 0;
  const float most_overlap = inputs.find(3) != nullptr ? inputs[3].values<float>()[0] : 0;
  const float* least_score = inputs.find(4) != nullptr ? inputs[4].values<float>().data() : nullptr;
  if (!(most_overlap >= 0 && most_overlap <= 1)) {
    fail(ErrorKind::kRuntime, "iou_threshold must lie between 0 and 1, but is {}", most_overlap);
  }
  const int64_t classes = inputs[1].shape()[1];
  const int64_t count = inputs[1].shape()[2];

  std::vector<int64_t> selected;
  // A heap, since few are usually needed. The index is negated, so that the first of equals wins.
  std::vector<std::pair<float, int64_t>> candidates;
  std::vector<Box> kept;
  for (int64_t list = 0; list * count < inputs[1].size(); ++list) {
    const float* boxes = inputs[0].values<float>().data() + list / classes * count * 4;
    const float* scores = inputs[1].values<float>().data() + list * count;
    candidates.clear();
    for (int64_t i = 0; i < count; ++i) {
      if (least_score != nullptr ? scores[i] > *least_score : !is_nan(scores[i])) {
        candidates.emplace_back(scores[i], -i);
      }
    }
    std::ranges::make_heap(candidates);
    for (kept.clear(); !candidates.empty() && std::ssize(kept) < most; candidates.pop_back()) {
      std::ranges::pop_heap(candidates);
      const int64_t index = -candidates.back().second;
      const Box box(boxes + 4 * index, is_centred);
      const auto hides = [&](const Box& other) { return other.overlap(box) > most_overlap; };
      if (std::ranges::any_of(kept, hides)) continue;
      kept.push_back(box);
      selected.insert(selected.end(), {list / classes, list % classes, index});
    }
  }
  outputs[0] = Tensor::of({std::ssize(selected) / 3, 3}, selected);
}

}  // namespace

std::span<const Operator> detection_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "RoiAlign",
       .since = 10,
       .revisions = {16, 22},
       .inputs = {3, 3},
       .attributes = {{"mode", "avg"},
                      {"output_height", 1},
                      {"output_width", 1},
                      {"sampling_ratio", 0},
                      {"spatial_scale", 1.0F},
                      AttributeSchema("coordinate_transformation_mode", "half_pixel").since(16)},
       .types = kReals,
       .infer = infer_roi_align,
       .reference = run_roi_align,
       .flops = roi_align_flops},
      {.name = "MaxRoiPool",
       .revisions = {22},
       .inputs = {2, 2},
       .attributes = {{"pooled_shape", AttributeType::kIntList}, {"spatial_scale", 1.0F}},
       .types = kReals,
       .infer = infer_max_roi_pool,
       .reference = run_max_roi_pool,
       .flops = per_output_element<>},
      {.name = "NonMaxSuppression",
       .since = 10,
       .revisions = {11},
       .inputs = {2, 5},
       .attributes = {{"center_point_box", 0}},
       .types = Types<float>(),
       .infer = infer_suppression,
       .reference = run_suppression,
       .makes_outputs = true},
  };
  return kOperators;
}

}  // namespace pellucid
