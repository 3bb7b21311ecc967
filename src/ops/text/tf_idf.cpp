// TfIdfVectorizer, which counts n-grams.

#include <algorithm>
#include <memory>
#include <unordered_map>
#include <vector>

#include "core/fail.h"
#include "ops/ml/scores.h"
#include "ops/ml/tables.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"

namespace pellucid {
namespace {

enum class Weighting { kTf, kIdf, kTfIdf };

Weighting weighting_of(const Node& node) {
  return static_cast<Weighting>(choice_of(node, "mode", {"TF", "IDF", "TFIDF"}));
}

Tensor pool_of(const Node& node) { return required_table(node, {"pool_strings", "pool_int64s"}); }

/// The pool's n-grams as a trie. A token is known by its position in the pool.
class NgramCounter {
 public:
  explicit NgramCounter(const Node& node)
      : pool_(pool_of(node)),
        tokens_(pool_),
        shortest_(node.attributes.required<int64_t>("min_gram_length")),
        longest_(node.attributes.required<int64_t>("max_gram_length")),
        most_skipped_(node.attributes.required<int64_t>("max_skip_count")),
        weighting_(weighting_of(node)),
        columns_(list_of<int64_t>(node, "ngram_indexes")),
        weights_(list_of<float>(node, "weights")) {
    if (shortest_ < 1 || longest_ < shortest_ || most_skipped_ < 0) {
      fail(ErrorKind::kInvalidGraph, "there are no n-grams of {} to {} tokens that skip up to {}",
           shortest_, longest_, most_skipped_);
    }
    const std::vector<int64_t> tokens = tokens_.positions(pool_);
    const std::span<const int64_t> starts = list_of<int64_t>(node, "ngram_counts");
    int64_t count = 0;
    for (int64_t length = 1; length <= std::ssize(starts); ++length) {
      const int64_t start = starts[length - 1];
      const int64_t end = length < std::ssize(starts) ? starts[length] : pool_.size();
      if (start < 0 || end < start || end > pool_.size() || (end - start) % length != 0) {
        fail(ErrorKind::kInvalidGraph, "'ngram_counts' does not divide the pool into {}-grams",
             length);
      }
      for (int64_t at = start; at < end; at += length) {
        insert(std::span(tokens).subspan(at, length), count++);
      }
    }
    require_length("ngram_indexes", std::ssize(columns_), count);
    if (!weights_.empty()) require_length("weights", std::ssize(weights_), count);
  }

  void run(const Tensor& input, Tensor& output) const {
    const std::vector<int64_t> tokens = tokens_.positions(input);
    const int64_t length = input.shape().back();
    const int64_t width = output.shape().back();
    const std::span<float> result = output.values<float>();
    std::ranges::fill(result, 0.0F);
    for (int64_t row = 0; row < output.size() / width; ++row) {
      std::vector<int64_t> found = ngrams_in(std::span(tokens).subspan(row * length, length));
      std::ranges::sort(found);
      for (auto first = found.begin(); first != found.end();) {
        const auto end = std::upper_bound(first, found.end(), *first);
        const float count = weighting_ == Weighting::kIdf ? 1 : static_cast<float>(end - first);
        const bool is_weighted = weighting_ != Weighting::kTf && !weights_.empty();
        result[row * width + columns_[*first]] += is_weighted ? count * weights_[*first] : count;
        first = end;
      }
    }
  }

 private:
  int64_t edge(int64_t state, int64_t token) const { return state * pool_.size() + token; }

  void insert(std::span<const int64_t> tokens, int64_t ngram) {
    int64_t state = 0;
    for (const int64_t token : tokens) {
      const auto [entry, is_new] = edges_.try_emplace(edge(state, token), std::ssize(ngram_at_));
      if (is_new) ngram_at_.push_back(kNotFound);
      state = entry->second;
    }
    ngram_at_[state] = ngram;
  }

  /// One entry for each occurrence.
  std::vector<int64_t> ngrams_in(std::span<const int64_t> tokens) const {
    std::vector<int64_t> found;
    const int64_t size = std::ssize(tokens);
    for (int64_t skipped = 0; skipped <= std::min(most_skipped_, size); ++skipped) {
      // A single token is the same whatever is skipped, and counts once.
      const int64_t shortest = skipped == 0 ? shortest_ : std::max<int64_t>(shortest_, 2);
      for (int64_t start = 0; start < size; ++start) {
        int64_t state = 0;
        for (int64_t length = 1, at = start; length <= longest_ && at < size;
             ++length, at += skipped + 1) {
          if (tokens[at] == kNotFound) break;
          const auto next = edges_.find(edge(state, tokens[at]));
          if (next == edges_.end()) break;
          state = next->second;
          if (length >= shortest && ngram_at_[state] != kNotFound)
            found.push_back(ngram_at_[state]);
        }
      }
    }
    return found;
  }

  Tensor pool_;
  KeyIndex tokens_;
  int64_t shortest_;
  int64_t longest_;
  int64_t most_skipped_;
  Weighting weighting_;
  std::span<const int64_t> columns_;
  std::span<const float> weights_;
  std::unordered_map<int64_t, int64_t> edges_;
  /// For each state, the n-gram that ends there, if any.
  std::vector<int64_t> ngram_at_{kNotFound};
};

void infer_tf_idf(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  const Fact& input = inputs[0];
  weighting_of(node);
  if ((input.type == ElementType::kString) != (pool_of(node).type() == ElementType::kString)) {
    fail(ErrorKind::kInvalidGraph, "the pool is of type {}, but the input is of type {}",
         name_of(pool_of(node).type()), name_of(input.type));
  }
  // The output is concrete, so this scan is made for each plan, not for each run.
  const std::span<const int64_t> columns = list_of<int64_t>(node, "ngram_indexes");
  if (columns.empty() || std::ranges::min(columns) < 0) {
    fail(ErrorKind::kInvalidGraph, "'ngram_indexes' must have elements, and no negative one");
  }
  samples_of(input);
  outputs[0] = {.type = ElementType::kFloat32, .dims = input.dims};
  if (input.dims) outputs[0].dims->back() = Dim(std::ranges::max(columns)) + 1;
}

Kernel prepare_tf_idf(const Node& node) {
  return [counter = std::make_shared<const NgramCounter>(node)](Inputs<Tensor> inputs,
                                                                std::span<Tensor> outputs) {
    counter->run(inputs[0], outputs[0]);
  };
}

}  // namespace

std::span<const Operator> text_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "TfIdfVectorizer",
       .since = 9,
       .attributes = {{"max_gram_length", AttributeType::kInt},
                      {"max_skip_count", AttributeType::kInt},
                      {"min_gram_length", AttributeType::kInt},
                      {"mode", AttributeType::kString},
                      {"ngram_counts", AttributeType::kIntList},
                      {"ngram_indexes", AttributeType::kIntList},
                      {"pool_int64s", AttributeType::kIntList},
                      {"pool_strings", AttributeType::kStringList},
                      {"weights", AttributeType::kFloatList}},
       .types = kStrings | Types<int32_t, int64_t>(),
       .infer = infer_tf_idf,
       .prepare = prepare_tf_idf},
  };
  return kOperators;
}

}  // namespace pellucid
