// Ensembles of decision trees: three encodings of a Forest.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/fail.h"
#include "ops/ml/forest.h"
#include "ops/ml/tables.h"
#include "ops/schema/families.h"
#include "ops/shapes/rules.h"

namespace pellucid {
namespace {

std::span<const int64_t> column_of(const Node& node, std::string_view name, int64_t length) {
  const std::span<const int64_t> column = list_of<int64_t>(node, name);
  require_length(name, std::ssize(column), length);
  return column;
}

/// From the attribute `name`, or its form for doubles.
std::vector<double> real_column_of(const Node& node, const std::string& name, int64_t length) {
  std::vector<double> column = numbers_of(node, {name, name + "_as_tensor"});
  require_length(name, std::ssize(column), length);
  return column;
}

/// The columns that both encodings have, with an entry for each node.
struct NodeColumns {
  NodeColumns(const Node& node, const std::string& thresholds_name)
      : features(list_of<int64_t>(node, "nodes_featureids")),
        count(std::ssize(features)),
        thresholds(real_column_of(node, thresholds_name, count)),
        if_false(column_of(node, "nodes_falsenodeids", count)),
        if_true(column_of(node, "nodes_truenodeids", count)),
        missing(list_of<int64_t>(node, "nodes_missing_value_tracks_true")) {
    if (!missing.empty()) column_of(node, "nodes_missing_value_tracks_true", count);
  }

  /// Without its links.
  Trees::Branch branch(int64_t i, Trees::Test test) const {
    return {.test = test,
            .feature = features[i],
            .threshold = thresholds[i],
            .missing_is_true = !missing.empty() && missing[i] != 0};
  }

  std::span<const int64_t> features;
  int64_t count;
  std::vector<double> thresholds;
  std::span<const int64_t> if_false;
  std::span<const int64_t> if_true;
  std::span<const int64_t> missing;
};

/// Finds a node's place in the columns from the id of its tree and its own.
class NodeIds {
 public:
  NodeIds(std::span<const int64_t> trees, std::span<const int64_t> ids) {
    for (int64_t i = 0; i < std::ssize(ids); ++i) entries_.push_back({trees[i], ids[i], i});
    std::ranges::sort(entries_);
    const auto twice = std::ranges::adjacent_find(
        entries_, [](const Entry& a, const Entry& b) { return a[0] == b[0] && a[1] == b[1]; });
    if (twice != entries_.end()) {
      fail(ErrorKind::kInvalidGraph, "tree {} has node {} twice", (*twice)[0], (*twice)[1]);
    }
  }

  int64_t place(int64_t tree, int64_t id) const {
    const auto found = std::ranges::lower_bound(entries_, Entry{tree, id, 0});
    if (found == entries_.end() || (*found)[0] != tree || (*found)[1] != id) {
      fail(ErrorKind::kInvalidGraph, "tree {} has no node {}", tree, id);
    }
    return (*found)[2];
  }

 private:
  using Entry = std::array<int64_t, 3>;
  std::vector<Entry> entries_;
};

Trees::Test test_named(std::string_view name) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"});
  const auto index = std::ranges::find(kNames, name) - kNames.begin();
  if (index == std::ssize(kNames)) {
    fail(ErrorKind::kInvalidGraph, "attribute 'nodes_modes' has the unknown value '{}'", name);
  }
  return static_cast<Trees::Test>(index);
}

/// The encoding before opset 5, in which the attributes of the votes start with `prefix`.
Trees read_trees_by_id(const Node& node, const std::string& prefix) {
  const NodeColumns nodes(node, "nodes_values");
  const std::span<const std::string> modes = list_of<std::string>(node, "nodes_modes");
  require_length("nodes_modes", std::ssize(modes), nodes.count);
  const std::span<const int64_t> tree_ids = column_of(node, "nodes_treeids", nodes.count);
  const NodeIds ids(tree_ids, column_of(node, "nodes_nodeids", nodes.count));

  Trees trees;
  std::vector<Trees::Link> links(nodes.count);
  for (int64_t i = 0; i < nodes.count; ++i) {
    if (modes[i] == "LEAF") {
      links[i] = {std::ssize(trees.leaves), true};
      trees.leaves.emplace_back();
    } else {
      links[i] = {std::ssize(trees.branches), false};
      trees.branches.push_back(nodes.branch(i, test_named(modes[i])));
    }
  }
  std::vector<bool> has_parent(nodes.count);
  for (int64_t i = 0; i < nodes.count; ++i) {
    if (links[i].is_leaf) continue;
    const auto child = [&](int64_t id) {
      const int64_t place = ids.place(tree_ids[i], id);
      has_parent[place] = true;
      return links[place];
    };
    trees.branches[links[i].index].if_false = child(nodes.if_false[i]);
    trees.branches[links[i].index].if_true = child(nodes.if_true[i]);
  }
  std::set<int64_t> rooted;
  for (int64_t i = 0; i < nodes.count; ++i) {
    if (!has_parent[i] && rooted.insert(tree_ids[i]).second) trees.roots.push_back(links[i]);
  }

  const std::span<const int64_t> targets = list_of<int64_t>(node, prefix + "_ids");
  const int64_t votes = std::ssize(targets);
  const std::span<const int64_t> vote_trees = column_of(node, prefix + "_treeids", votes);
  const std::span<const int64_t> vote_nodes = column_of(node, prefix + "_nodeids", votes);
  const std::vector<double> weights = real_column_of(node, prefix + "_weights", votes);
  for (int64_t i = 0; i < votes; ++i) {
    // Some exporters give weights to branches too, where no walk ends.
    const Trees::Link link = links[ids.place(vote_trees[i], vote_nodes[i])];
    if (link.is_leaf) trees.leaves[link.index].push_back({targets[i], weights[i]});
  }
  return trees;
}

/// The encoding of TreeEnsemble.
Trees read_trees_by_position(const Node& node) {
  const NodeColumns nodes(node, "nodes_splits");
  const std::vector<double> modes = real_column_of(node, "nodes_modes", nodes.count);
  const std::span<const int64_t> false_leaves = column_of(node, "nodes_falseleafs", nodes.count);
  const std::span<const int64_t> true_leaves = column_of(node, "nodes_trueleafs", nodes.count);
  const std::vector<double> members = numbers_of(node, {"membership_values"});

  Trees trees;
  auto member = members.begin();
  for (int64_t i = 0; i < nodes.count; ++i) {
    const bool is_known = modes[i] >= 0 && modes[i] <= static_cast<int>(Trees::Test::kMember);
    if (!is_known) {
      fail(ErrorKind::kInvalidGraph, "attribute 'nodes_modes' has the unknown value {}", modes[i]);
    }
    Trees::Branch& branch = trees.branches.emplace_back(
        nodes.branch(i, static_cast<Trees::Test>(static_cast<int>(modes[i]))));
    branch.if_false = {nodes.if_false[i], false_leaves[i] != 0};
    branch.if_true = {nodes.if_true[i], true_leaves[i] != 0};
    if (branch.test != Trees::Test::kMember) continue;
    if (member == members.end()) {
      fail(ErrorKind::kInvalidGraph, "'membership_values' has no set for node {}", i);
    }
    const auto end = std::find_if(member, members.end(), [](double x) { return std::isnan(x); });
    branch.members.assign(member, end);
    member = end == members.end() ? end : end + 1;
  }
  for (const int64_t root : node.attributes.required<std::vector<int64_t>>("tree_roots")) {
    trees.roots.push_back({root, false});
  }
  const std::span<const int64_t> targets = list_of<int64_t>(node, "leaf_targetids");
  const std::vector<double> weights = real_column_of(node, "leaf_weights", std::ssize(targets));
  for (size_t i = 0; i < targets.size(); ++i) trees.leaves.push_back({{targets[i], weights[i]}});
  return trees;
}

int64_t targets_of(const Node& node) {
  const int64_t targets = node.attributes.integer("n_targets", 1);
  if (targets < 1) fail(ErrorKind::kInvalidGraph, "'n_targets' must be positive, not {}", targets);
  return targets;
}

/// None, one for all targets, or one for each.
std::vector<double> base_values_of(const Node& node, int64_t targets) {
  std::vector<double> values = numbers_of(node, {"base_values", "base_values_as_tensor"});
  if (values.size() > 1) require_length("base_values", std::ssize(values), targets);
  return values;
}

std::vector<double> scores_of(const Forest& forest, const Tensor& input,
                              std::span<const double> base_values) {
  std::vector<double> scores = forest.scores(SampleRows(input));
  if (base_values.empty()) return scores;
  for (auto score = scores.begin(); score != scores.end();) {
    for (const double base : base_values) *score++ += base;
  }
  return scores;
}

Kernel regressor(const Node& node, const Trees& trees, Aggregate aggregate,
                 PostTransform transform) {
  const int64_t targets = targets_of(node);
  return [forest = std::make_shared<const Forest>(trees, targets, aggregate),
          base_values = base_values_of(node, targets),
          transform](Inputs<Tensor> inputs, std::span<Tensor> outputs) {
    std::vector<double> scores = scores_of(*forest, inputs[0], base_values);
    store_scores(scores, transform, outputs[0]);
  };
}

Aggregate aggregate_named(const Node& node) {
  constexpr std::array kChoices{Aggregate::kSum, Aggregate::kAverage, Aggregate::kMin,
                                Aggregate::kMax};
  return kChoices[choice_of(node, "aggregate_function", {"SUM", "AVERAGE", "MIN", "MAX"})];
}

void infer_regressor(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  aggregate_named(node);
  post_transform_of(node);
  outputs[0] = {.type = ElementType::kFloat32,
                .dims = Dims{samples_of(inputs[0]).rows, targets_of(node)}};
}

Kernel prepare_regressor(const Node& node) {
  return regressor(node, read_trees_by_id(node, "target"), aggregate_named(node),
                   post_transform_of(node));
}

template <typename Enum>
Enum numbered_choice(const Node& node, std::string_view name, Enum last) {
  const int64_t number = attribute<int64_t>(node, name);
  if (number < 0 || number > static_cast<int>(last)) {
    fail(ErrorKind::kInvalidGraph, "attribute '{}' has the unknown value {}", name, number);
  }
  return static_cast<Enum>(number);
}

void infer_ensemble(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  outputs[0] = {.type = inputs[0].type, .dims = Dims{samples_of(inputs[0]).rows, targets_of(node)}};
}

Kernel prepare_ensemble(const Node& node) {
  return regressor(node, read_trees_by_position(node),
                   numbered_choice(node, "aggregate_function", Aggregate::kMax),
                   numbered_choice(node, "post_transform", PostTransform::kProbit));
}

void infer_classifier(const Node& node, Inputs<Fact> inputs, std::span<Fact> outputs) {
  describe_classifier(node, samples_of(inputs[0]).rows, class_labels(node).size(), outputs);
}

/// The class that gets every vote, if there are two classes.
std::optional<int64_t> only_voted_class(const Node& node, int64_t classes) {
  const std::span<const int64_t> ids = list_of<int64_t>(node, "class_ids");
  const bool is_one = classes == 2 && !ids.empty() && (ids[0] == 0 || ids[0] == 1) &&
                      std::ranges::count(ids, ids[0]) == std::ssize(ids);
  return is_one ? std::optional(ids[0]) : std::nullopt;
}

/// Nothing but the weights' signs tells whether one score is a probability or a margin.
bool scores_a_probability(const Trees& trees, PostTransform transform) {
  const auto has_no_negative_vote = [](const std::vector<Trees::Vote>& leaf) {
    return std::ranges::all_of(leaf, [](const Trees::Vote& vote) { return vote.weight >= 0; });
  };
  return (transform == PostTransform::kNone || transform == PostTransform::kProbit) &&
         std::ranges::all_of(trees.leaves, has_no_negative_vote);
}

/// A binary classifier often has one score, which speaks for the second class. The converters of
/// scikit-learn, XGBoost and LightGBM cast it for class 0, and leave its opposite implied.
/// CatBoost's casts it for class 1, and means what it says: the softmax of [0, s] is the logistic
/// of s.
Kernel prepare_classifier(const Node& node) {
  const Tensor labels = class_labels(node);
  const PostTransform transform = post_transform_of(node);
  const Trees trees = read_trees_by_id(node, "class");
  const std::optional<int64_t> voted = only_voted_class(node, labels.size());
  const bool is_probability = voted && scores_a_probability(trees, transform);

  std::vector<double> base_values = base_values_of(node, labels.size());
  if (voted == 0 && base_values.size() == 2) base_values.pop_back();
  if (voted == 1 && base_values.size() == 1) base_values.insert(base_values.begin(), 0);
  const int64_t targets = voted == 0 ? 1 : labels.size();
  return [=, forest = std::make_shared<const Forest>(trees, targets, Aggregate::kSum)](
             Inputs<Tensor> inputs, std::span<Tensor> outputs) {
    std::vector<double> scores = scores_of(*forest, inputs[0], base_values);
    if (voted == 0) scores = with_opposites(scores, is_probability ? 1 : 0);
    if (voted == 1 && is_probability) {
      // A probability has to beat its complement, not the column without votes.
      std::vector<double> second(scores.size() / 2);
      for (size_t row = 0; row < second.size(); ++row) second[row] = scores[2 * row + 1];
      store_labels(with_opposites(second, 1), labels, outputs[0]);
    } else {
      store_labels(scores, labels, outputs[0]);
    }
    store_scores(scores, transform, outputs[1]);
  };
}

/// A comparison for each level of trees that are balanced and alike, and a vote.
int64_t forest_flops(const Node& node, Inputs<Fact> inputs, std::span<const Fact> /*outputs*/) {
  const size_t nodes = list_of<int64_t>(node, "nodes_featureids").size();
  const std::span<const int64_t> ids = list_of<int64_t>(node, "nodes_treeids");
  const int64_t trees = ids.empty() ? std::ssize(list_of<int64_t>(node, "tree_roots"))
                                    : std::clamp<int64_t>(ids.back(), 0, std::ssize(ids)) + 1;
  const auto levels = static_cast<int64_t>(std::bit_width(nodes / std::max<int64_t>(trees, 1)));
  return saturating_product({samples_of(inputs[0]).rows.number(), trees, levels});
}

}  // namespace

std::span<const Operator> ml_tree_operators() {
  static const std::vector<Operator> kOperators = {
      {.name = "TreeEnsemble",
       .domain = kMlDomain,
       .since = 5,
       .attributes = {{"aggregate_function", 1},
                      {"leaf_targetids", AttributeType::kIntList},
                      {"leaf_weights", AttributeType::kTensor},
                      {"membership_values", AttributeType::kTensor},
                      {"n_targets", AttributeType::kInt},
                      {"nodes_falseleafs", AttributeType::kIntList},
                      {"nodes_falsenodeids", AttributeType::kIntList},
                      {"nodes_featureids", AttributeType::kIntList},
                      {"nodes_hitrates", AttributeType::kTensor},
                      {"nodes_missing_value_tracks_true", AttributeType::kIntList},
                      {"nodes_modes", AttributeType::kTensor},
                      {"nodes_splits", AttributeType::kTensor},
                      {"nodes_trueleafs", AttributeType::kIntList},
                      {"nodes_truenodeids", AttributeType::kIntList},
                      {"post_transform", 0},
                      {"tree_roots", AttributeType::kIntList}},
       .types = Types<float, double, Float16>(),
       .infer = infer_ensemble,
       .prepare = prepare_ensemble,
       .flops = forest_flops},
      {.name = "TreeEnsembleClassifier",
       .domain = kMlDomain,
       .revisions = {3, 5},
       .outputs = {2, 2},
       .attributes = {{"base_values", AttributeType::kFloatList},
                      {"class_ids", AttributeType::kIntList},
                      {"class_nodeids", AttributeType::kIntList},
                      {"class_treeids", AttributeType::kIntList},
                      {"class_weights", AttributeType::kFloatList},
                      {"classlabels_int64s", AttributeType::kIntList},
                      {"classlabels_strings", AttributeType::kStringList},
                      {"nodes_falsenodeids", AttributeType::kIntList},
                      {"nodes_featureids", AttributeType::kIntList},
                      {"nodes_hitrates", AttributeType::kFloatList},
                      {"nodes_missing_value_tracks_true", AttributeType::kIntList},
                      {"nodes_modes", AttributeType::kStringList},
                      {"nodes_nodeids", AttributeType::kIntList},
                      {"nodes_treeids", AttributeType::kIntList},
                      {"nodes_truenodeids", AttributeType::kIntList},
                      {"nodes_values", AttributeType::kFloatList},
                      {"post_transform", "NONE"},
                      AttributeSchema("base_values_as_tensor", AttributeType::kTensor).since(3),
                      AttributeSchema("class_weights_as_tensor", AttributeType::kTensor).since(3),
                      AttributeSchema("nodes_hitrates_as_tensor", AttributeType::kTensor).since(3),
                      AttributeSchema("nodes_values_as_tensor", AttributeType::kTensor).since(3)},
       .types = kFeatureTypes,
       .infer = infer_classifier,
       .prepare = prepare_classifier,
       .flops = forest_flops},
      {.name = "TreeEnsembleRegressor",
       .domain = kMlDomain,
       .revisions = {3, 5},
       .attributes = {{"aggregate_function", "SUM"},
                      {"base_values", AttributeType::kFloatList},
                      {"n_targets", AttributeType::kInt},
                      {"nodes_falsenodeids", AttributeType::kIntList},
                      {"nodes_featureids", AttributeType::kIntList},
                      {"nodes_hitrates", AttributeType::kFloatList},
                      {"nodes_missing_value_tracks_true", AttributeType::kIntList},
                      {"nodes_modes", AttributeType::kStringList},
                      {"nodes_nodeids", AttributeType::kIntList},
                      {"nodes_treeids", AttributeType::kIntList},
                      {"nodes_truenodeids", AttributeType::kIntList},
                      {"nodes_values", AttributeType::kFloatList},
                      {"post_transform", "NONE"},
                      {"target_ids", AttributeType::kIntList},
                      {"target_nodeids", AttributeType::kIntList},
                      {"target_treeids", AttributeType::kIntList},
                      {"target_weights", AttributeType::kFloatList},
                      AttributeSchema("base_values_as_tensor", AttributeType::kTensor).since(3),
                      AttributeSchema("nodes_hitrates_as_tensor", AttributeType::kTensor).since(3),
                      AttributeSchema("nodes_values_as_tensor", AttributeType::kTensor).since(3),
                      AttributeSchema("target_weights_as_tensor", AttributeType::kTensor).since(3)},
       .types = kFeatureTypes,
       .infer = infer_regressor,
       .prepare = prepare_regressor,
       .flops = forest_flops},
  };
  return kOperators;
}

}  // namespace pellucid
