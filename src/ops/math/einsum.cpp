// Einsum as a series of matrix products. Floats are computed in double and integers in int64.

#include <algorithm>
#include <bit>
#include <numeric>
#include <vector>

#include "ops/math/arithmetic.h"
#include "ops/math/einsum_equation.h"
#include "ops/math/reference_gemm.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"
#include "ops/tensor/movement.h"

namespace pellucid {
namespace {

/// A bit for each label.
using LabelSet = uint64_t;

LabelSet set_of(int label) { return LabelSet{1} << label; }

/// The labels of each set in turn, ascending within it.
std::vector<int> labels_in(std::initializer_list<LabelSet> sets) {
  std::vector<int> labels;
  for (LabelSet set : sets) {
    for (; set != 0; set &= set - 1) labels.push_back(std::countr_zero(set));
  }
  return labels;
}

/// Replaces factor `first` by its product with factor `second`, which is removed.
struct Contraction {
  size_t first = 0;
  size_t second = 0;
  /// The labels that the output or another factor still needs.
  LabelSet kept = 0;
  int64_t multiplications = 0;
};

/// An Einsum of concrete shapes.
class Problem {
 public:
  Problem(const Node& node, Inputs<Fact> inputs)
      : subscripts_(einsum_subscripts(node, inputs).value()),
        sizes_(to_numbers(subscripts_.sizes).value()) {
    for (const int label : subscripts_.output) output_ |= set_of(label);
    for (size_t i = 0; i < inputs.size(); ++i) {
      LabelSet& set = inputs_.emplace_back();
      for (int axis = 0; axis < inputs[i].rank(); ++axis) {
        if (!(*inputs[i].dims)[axis].same_as(1)) set |= set_of(subscripts_.inputs[i][axis]);
      }
    }
  }

  const Subscripts& subscripts() const { return subscripts_; }
  LabelSet output() const { return output_; }
  /// The labels along which an input varies.
  LabelSet input(size_t index) const { return inputs_[index]; }

  Shape shape_of(std::span<const int> labels) const {
    Shape shape;
    shape.reserve(labels.size());
    for (const int label : labels) shape.push_back(sizes_[label]);
    return shape;
  }

  int64_t size_of(LabelSet set) const {
    int64_t size = 1;
    for (; set != 0; set &= set - 1)
      size = saturating_product({size, sizes_[std::countr_zero(set)]});
    return size;
  }

  /// Greedy: the cheapest product comes next.
  std::vector<Contraction> contractions() const {
    std::vector<Contraction> steps;
    for (std::vector<LabelSet> factors = inputs_; factors.size() > 1;) {
      const Contraction& step = steps.emplace_back(cheapest_pair(factors));
      factors[step.first] = step.kept;
      factors.erase(factors.begin() + static_cast<ptrdiff_t>(step.second));
    }
    return steps;
  }

 private:
  Contraction cheapest_pair(std::span<const LabelSet> factors) const {
    // Keeps the search short for an equation with very many terms.
    constexpr size_t kMostCandidates = 16;
    LabelSet once = 0;
    LabelSet twice = 0;
    LabelSet thrice = 0;
    for (const LabelSet factor : factors) {
      thrice |= twice & factor;
      twice |= once & factor;
      once |= factor;
    }
    Contraction best;
    for (size_t second = 1; second < std::min(factors.size(), kMostCandidates); ++second) {
      for (size_t first = 0; first < second; ++first) {
        const LabelSet shared = factors[first] & factors[second];
        const LabelSet kept =
            (factors[first] | factors[second]) & (output_ | thrice | (twice & ~shared));
        const int64_t multiplications = size_of(kept | shared);
        if (second == 1 || multiplications < best.multiplications)
          best = {first, second, kept, multiplications};
      }
    }
    return best;
  }

  Subscripts subscripts_;
  Shape sizes_;
  std::vector<LabelSet> inputs_;
  LabelSet output_ = 0;
};

struct Factor {
  Tensor values;
  /// Of each axis of `values`. A label that appears twice picks a diagonal.
  std::vector<int> labels;
  LabelSet varies = 0;
};

/// The values with one axis for each of `labels`, among which is every one that the factor varies
/// by.
Tensor arranged(const Problem& problem, const Factor& factor, const std::vector<int>& labels) {
  const Shape shape = problem.shape_of(labels);
  if (labels == factor.labels && shape == factor.values.shape()) return factor.values;
  const Strides own_strides = row_major_strides(factor.values.shape());
  Strides strides(labels.size(), 0);
  for (size_t to = 0; to < labels.size(); ++to) {
    for (size_t from = 0; from < own_strides.size(); ++from) {
      if (factor.labels[from] == labels[to]) strides[to] += own_strides[from];
    }
  }
  Tensor result(factor.values.type(), shape);
  copy_strided(factor.values, 0, shape, strides, result);
  return result;
}

/// Sums over the labels that are not in `kept`.
Factor summed(const Problem& problem, const Factor& factor, LabelSet kept) {
  const LabelSet dropped = factor.varies & ~kept;
  if (dropped == 0) return factor;
  kept &= factor.varies;
  const Tensor terms = arranged(problem, factor, labels_in({kept, dropped}));
  const std::vector<int> labels = labels_in({kept});
  Tensor sums(terms.type(), problem.shape_of(labels));
  const int64_t length = problem.size_of(dropped);
  visit_type(kWideTypes, terms.type(), [&]<typename T>(T) {
    const T* row = terms.values<T>().data();
    for (T& sum : sums.values<T>()) {
      sum = std::accumulate(row, row + length, T{0}, kAdd);
      row += length;
    }
  });
  return {sums, labels, kept};
}

Factor contracted(const Problem& problem, const Factor& first, const Factor& second,
                  LabelSet kept) {
  const LabelSet shared = first.varies & second.varies;
  const LabelSet batch = shared & kept;
  const LabelSet depth = shared & ~kept;
  const LabelSet rows = first.varies & ~shared & kept;
  const LabelSet columns = second.varies & ~shared & kept;
  const Tensor a =
      arranged(problem, summed(problem, first, kept | shared), labels_in({batch, rows, depth}));
  const Tensor b =
      arranged(problem, summed(problem, second, kept | shared), labels_in({batch, depth, columns}));

  const std::vector<int> labels = labels_in({batch, rows, columns});
  Tensor y = zeros(a.type(), problem.shape_of(labels));
  const GemmSize size = {problem.size_of(rows), problem.size_of(depth), problem.size_of(columns)};
  visit_type(kWideTypes, y.type(), [&]<typename T>(T) {
    const T* left = a.values<T>().data();
    const T* right = b.values<T>().data();
    T* sums = y.values<T>().data();
    const int64_t count = problem.size_of(batch);
    for (int64_t i = 0; i < count; ++i) {
      add_gemm(left + i * size.rows * size.depth, right + i * size.depth * size.columns,
               sums + i * size.rows * size.columns, size);
    }
  });
  return {y, labels, kept};
}

void infer_einsum(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  require_same_type(inputs);
  outputs[0].type = inputs[0].type;
  const std::optional<Subscripts> subscripts = einsum_subscripts(node, inputs);
  if (!subscripts) return;
  Dims& dims = outputs[0].dims.emplace();
  for (const int label : subscripts->output) dims.push_back(subscripts->sizes[label]);
}

void run_einsum(const Node& node, Inputs<Tensor> inputs, std::span<Tensor> outputs) {
  Tensor& y = outputs[0];
  const Problem problem(node, InputFacts(inputs));
  const ElementType wide =
      kReals.contains(y.type()) ? kElementTypeOf<double> : kElementTypeOf<int64_t>;
  std::vector<Factor> factors;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].size() == 0) return fill_with(scalar_of(y.type(), 0), y);
    factors.push_back({convert(inputs[i], wide), problem.subscripts().inputs[i], problem.input(i)});
  }
  for (const Contraction& step : problem.contractions()) {
    factors[step.first] = contracted(problem, factors[step.first], factors[step.second], step.kept);
    factors.erase(factors.begin() + static_cast<ptrdiff_t>(step.second));
  }
  const Factor result = summed(problem, factors[0], problem.output());
  convert_into(arranged(problem, result, problem.subscripts().output), y);
}

int64_t einsum_flops(const Node& node, Inputs<Fact> inputs, std::span<const Fact> /*outputs*/) {
  const Problem problem(node, inputs);
  if (inputs.size() == 1) {
    return (problem.input(0) & ~problem.output()) != 0 ? problem.size_of(problem.input(0)) : 0;
  }
  int64_t multiplications = 0;
  for (const Contraction& step : problem.contractions()) {
    multiplications += std::min(step.multiplications, kTop<int64_t> - multiplications);
  }
  return saturating_product({2, multiplications});
}

}  // namespace

std::span<const Operator> einsum_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "Einsum",
       .since = 12,
       .revisions = {28},
       .inputs = {1, Arity::kAny},
       .attributes = {{"equation", AttributeType::kString}},
       .traits = Trait::kGemm,
       .types = kNumbers + kHalfTypes,
       .infer = infer_einsum,
       .reference = run_einsum,
       .flops = einsum_flops},
  };
  return kOperators;
}

}  // namespace pellucid
