#include "tools/verify/value_pairs.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <random>
#include <unordered_map>

#include "tools/verify/comparison.h"

namespace pellucid {
namespace {

constexpr int64_t kSketchSize = 512;
/// Fewer elements may be alike by chance.
constexpr int64_t kLeastDistinctive = 16;
/// A value is 0.7 away from its own Relu, and about 1.4 from an unrelated one.
constexpr double kMostRelatedError = 0.5;
/// By no more than this does a real error shrink on its way to the outputs.
constexpr double kMostShrinking = 4;

/// Some elements of a tensor, from places that its size decides.
struct Sketch {
  explicit Sketch(const Tensor& numbers) : size(numbers.size()) {
    std::mt19937_64 random(size);
    for (int64_t i = 0; i < std::min(size, kSketchSize); ++i) {
      const float x = numbers.values<float>()[size > kSketchSize ? random() % size : i];
      elements.push_back(std::isfinite(x) ? x : 0);
    }
  }

  /// An estimate of Deviation::error().
  double error_of(const Sketch& actual) const {
    double difference = 0;
    double own = 0;
    for (size_t i = 0; i < elements.size(); ++i) {
      difference += (elements[i] - actual.elements[i]) * (elements[i] - actual.elements[i]);
      own += elements[i] * elements[i];
    }
    return difference == 0 ? 0 : std::sqrt(difference / own);
  }

  int64_t size;
  std::vector<double> elements;
};

struct Nearest {
  std::optional<size_t> position;
  double error = kInfinity;

  void consider(size_t candidate, double its_error) {
    if (!position || its_error < error) *this = {candidate, its_error};
  }
};

class Pairing {
 public:
  Pairing(const RunValues& expected, const RunValues& actual) : expected_(expected) {
    for (const RunValue& value : expected) wanted_.emplace_back(value.numbers);
    for (size_t i = 0; i < actual.size(); ++i) {
      found_.emplace_back(actual[i].numbers);
      names_[actual[i].name].push_back(i);
      for (const std::string& alias : actual[i].aliases) names_[alias].push_back(i);
    }
  }

  std::vector<ValuePair> pairs(const std::map<std::string, std::string>& outputs) const {
    std::vector<Nearest> named;
    std::optional<double> at_outputs;
    for (size_t i = 0; i < wanted_.size(); ++i) {
      const auto output = outputs.find(expected_[i].name);
      const bool is_output = output != outputs.end();
      named.push_back(namesake(i, is_output ? output->second : expected_[i].name));
      if (is_output && named[i].position)
        at_outputs = std::max(at_outputs.value_or(0), named[i].error);
    }
    // A rewrite may keep a name for something else, and make up for that further on.
    const double most_error =
        std::max(kMostRelatedError, kMostShrinking * at_outputs.value_or(kInfinity));
    std::vector<bool> is_taken(found_.size());
    for (Nearest& each : named) {
      if (each.error > most_error) each = {};
      if (each.position) is_taken[*each.position] = true;
    }

    std::vector<ValuePair> pairs;
    for (size_t i = 0; i < wanted_.size(); ++i) {
      if (named[i].position) {
        pairs.push_back({i, *named[i].position, true});
      } else if (const auto alike = lookalike(i); alike && !is_taken[*alike]) {
        pairs.push_back({i, *alike, false});
      }
    }
    return pairs;
  }

 private:
  Nearest namesake(size_t i, const std::string& name) const {
    Nearest nearest;
    if (wanted_[i].size == 0 || !names_.contains(name)) return nearest;
    for (const size_t j : names_.at(name)) {
      if (found_[j].size == wanted_[i].size) nearest.consider(j, wanted_[i].error_of(found_[j]));
    }
    return nearest;
  }

  std::optional<size_t> lookalike(size_t i) const {
    const int64_t size = wanted_[i].size;
    if (size < kLeastDistinctive) return std::nullopt;
    Nearest there;
    for (size_t j = 0; j < found_.size(); ++j) {
      if (found_[j].size == size) there.consider(j, wanted_[i].error_of(found_[j]));
    }
    if (there.error > kMostRelatedError) return std::nullopt;
    Nearest back;
    for (size_t k = 0; k < wanted_.size(); ++k) {
      if (wanted_[k].size == size) back.consider(k, wanted_[k].error_of(found_[*there.position]));
    }
    return back.position == i ? there.position : std::nullopt;
  }

  const RunValues& expected_;
  std::vector<Sketch> wanted_;
  std::vector<Sketch> found_;
  std::unordered_map<std::string, std::vector<size_t>> names_;
};

}  // namespace

std::vector<ValuePair> pair_values(const RunValues& expected, const RunValues& actual,
                                   const std::map<std::string, std::string>& outputs) {
  return Pairing(expected, actual).pairs(outputs);
}

}  // namespace pellucid
