#include "ops/math/einsum_equation.h"

#include <algorithm>
#include <string>

#include "core/fail.h"
#include "ops/shapes/broadcast.h"
#include "ops/shapes/rules.h"

namespace pellucid {
namespace {

/// Stands for "..." in a parsed term.
constexpr char kEllipsis = '.';

struct Equation {
  std::vector<std::string> inputs;
  std::string output;
};

[[noreturn]] void fail_equation(const Node& node, std::string_view problem) {
  fail(ErrorKind::kInvalidGraph, "the equation '{}' {}", node.attributes.text("equation", ""),
       problem);
}

std::string parse_term(const Node& node, std::string_view text) {
  std::string term;
  while (!text.empty()) {
    const char next = text.front();
    const bool is_letter = (next >= 'a' && next <= 'z') || (next >= 'A' && next <= 'Z');
    if (!is_letter && (!text.starts_with("...") || term.find(kEllipsis) != std::string::npos)) {
      fail_equation(node, "has a term with more than letters and one ellipsis");
    }
    term += next;
    text.remove_prefix(is_letter ? 1 : 3);
  }
  return term;
}

Equation parse_equation(const Node& node) {
  std::string text = node.attributes.required<std::string>("equation");
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const std::string_view left = std::string_view(text).substr(0, arrow);
  Equation equation;
  for (size_t start = 0; start <= left.size();) {
    const size_t end = std::min(left.find(',', start), left.size());
    equation.inputs.push_back(parse_term(node, left.substr(start, end - start)));
    start = end + 1;
  }
  if (arrow == std::string::npos) {
    equation.output = kEllipsis;
    for (const char letter :
         std::string_view("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz")) {
      if (std::ranges::count(left, letter) == 1) equation.output += letter;
    }
    return equation;
  }
  equation.output = parse_term(node, std::string_view(text).substr(arrow + 2));
  for (const char letter : equation.output) {
    if (std::ranges::count(equation.output, letter) > 1) {
      fail_equation(node, fmt::format("has '{}' twice in its output", letter));
    }
    if (letter != kEllipsis && left.find(letter) == std::string_view::npos) {
      fail_equation(node, fmt::format("has '{}' in its output but in no input", letter));
    }
  }
  return equation;
}

/// The number of the input's axes that the term leaves to its ellipsis.
int ellipsis_rank(std::string_view term, const Fact& input, size_t position) {
  const std::string what = fmt::format("by the equation, input {}", position);
  const auto length = static_cast<int>(term.size());
  if (term.find(kEllipsis) == std::string_view::npos) {
    require_rank(input, length, what);
    return 0;
  }
  require_least_rank(input, length - 1, what);
  return input.rank() - (length - 1);
}

/// Numbers the axes under the ellipsis from the last, which aligns them as broadcasting does, and
/// then the letters as they appear.
class Labeller {
 public:
  explicit Labeller(int ellipsis_rank) : first_letter_(ellipsis_rank) {}

  int count() const { return first_letter_ + static_cast<int>(letters_.size()); }

  std::string name_of(int label) const {
    return label < first_letter_ ? "..." : letters_.substr(label - first_letter_, 1);
  }

  std::vector<int> labels_of(std::string_view term, int ellipsis_rank) {
    std::vector<int> labels;
    for (const char letter : term) {
      if (letter == kEllipsis) {
        for (int label = ellipsis_rank; label-- > 0;) labels.push_back(label);
        continue;
      }
      if (letters_.find(letter) == std::string::npos) letters_ += letter;
      labels.push_back(first_letter_ + static_cast<int>(letters_.find(letter)));
    }
    return labels;
  }

 private:
  int first_letter_;
  std::string letters_;
};

}  // namespace

std::optional<Subscripts> einsum_subscripts(const Node& node, Inputs<Fact> inputs) {
  const Equation equation = parse_equation(node);
  if (equation.inputs.size() != inputs.size()) {
    fail_equation(node,
                  fmt::format("has {} terms for {} inputs", equation.inputs.size(), inputs.size()));
  }
  std::vector<int> ellipses;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].dims) return std::nullopt;
    ellipses.push_back(ellipsis_rank(equation.inputs[i], inputs[i], i));
  }
  const int widest = *std::ranges::max_element(ellipses);

  Labeller labeller(widest);
  Subscripts result;
  for (size_t i = 0; i < inputs.size(); ++i) {
    result.inputs.push_back(labeller.labels_of(equation.inputs[i], ellipses[i]));
  }
  result.output = labeller.labels_of(equation.output, widest);
  if (labeller.count() > Subscripts::kMostLabels) {
    fail(ErrorKind::kUnsupported, "the equation has more than {} distinct axes",
         Subscripts::kMostLabels);
  }

  result.sizes.assign(labeller.count(), 1);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::vector<int>& labels = result.inputs[i];
    const Dims& dims = *inputs[i].dims;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      Dim& size = result.sizes[labels[axis]];
      // Different inputs broadcast, but the axes of a diagonal do not.
      const Dim diagonal = dims[std::ranges::find(labels, labels[axis]) - labels.begin()];
      const Dim required = diagonal.differs_from(dims[axis])          ? diagonal
                           : size.same_as(1) || dims[axis].same_as(1) ? Dim()
                                                                      : size;
      if (required.differs_from(dims[axis])) {
        fail(ErrorKind::kRuntime, "the sizes of '{}' differ: {} and {}",
             labeller.name_of(labels[axis]), required.number(), dims[axis].number());
      }
      size = broadcast_dims({&size, 1}, {&dims[axis], 1})[0];
    }
  }
  return result;
}

}  // namespace pellucid
