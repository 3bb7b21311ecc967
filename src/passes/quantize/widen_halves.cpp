// Each value of a half type may get a float32 twin under a new name. A widened node reads and
// writes the twins, and a Cast is made only when a node asks for a form that does not exist yet.
// A twin is rounded to the half type only where a reader could tell: see sees_rounding().

#include <algorithm>
#include <array>
#include <numbers>
#include <optional>
#include <unordered_set>

#include <fmt/core.h>

#include "core/numeric/convert.h"
#include "graph/subgraphs.h"
#include "ops/schema/registry.h"
#include "passes/passes.h"
#include "passes/quantize/packed_weights.h"
#include "passes/rewrite/discontinuity.h"
#include "pellucid/error.h"

namespace pellucid {
namespace {

using Names = std::vector<std::string>;
using NameSet = std::unordered_set<std::string>;

constexpr ElementType kWide = ElementType::kFloat32;
constexpr int kCastSince = 6;

/// The factors of GELU and hard-swish, which fusion would not recognise once rounded to a half.
constexpr std::array kKnownFactors = {std::numbers::sqrt2, 1 / std::numbers::sqrt2,
                                      std::numbers::sqrt2* std::numbers::inv_sqrtpi, 0.044715,
                                      1.0 / 6};

enum class Role { kNeedsHalves, kCasts, kInspects, kMoves, kComputes, kControls };

bool is_half(ElementType type) { return kHalfTypes.kSet.contains(type); }

/// Whether a value's type is known, and can change without a container's type changing too.
bool is_plain(const Fact& fact) {
  if (!kContainers.contains(fact.type)) return fact.type != ElementType::kUndefined;
  return fact.item && !is_half(fact.item->type) && is_plain(*fact.item);
}

Names values_of(const Node& node) {
  Names names = node.inputs;
  names.insert(names.end(), node.outputs.begin(), node.outputs.end());
  std::erase(names, "");
  return names;
}

bool has_subgraphs(const Node& node) {
  bool found = false;
  for_each_subgraph(node, [&](const Graph& /*subgraph*/) { found = true; });
  return found;
}

void widen_attributes(Node& node) {
  for (auto& [name, value] : node.attributes) {
    if (auto* tensor = std::get_if<Tensor>(&value); tensor != nullptr && is_half(tensor->type())) {
      *tensor = convert(*tensor, kWide);
    }
    auto* number = std::get_if<int64_t>(&value);
    if (number != nullptr && names_element_type(node, name) && is_element_type(*number) &&
        is_half(static_cast<ElementType>(*number))) {
      *number = static_cast<int64_t>(kWide);
    }
  }
}

/// The float32 for a constant that is one of kKnownFactors, rounded.
std::optional<Tensor> restored_factor(const Tensor* constant) {
  if (constant == nullptr || constant->size() != 1) return std::nullopt;
  for (const double factor : kKnownFactors) {
    const Tensor exact = Tensor::of<double>(constant->shape(), {factor});
    if (to_doubles(convert(exact, constant->type())) == to_doubles(*constant)) {
      return convert(exact, kWide);
    }
  }
  return std::nullopt;
}

/// Whether a Where masks the scores or the weights of attention, which is computed as a whole.
bool masks_softmax(const GraphEditor& graph, const Node& where) {
  const auto is_softmax = [](const Node* node) { return node != nullptr && node->is("Softmax"); };
  const Node* next = graph.sole_reader(where.outputs[0]);
  // Past the mask's Add, and the Reshapes around that.
  for (int i = 0; i < 3 && next != nullptr && (next->is("Add") || next->is("Reshape")); ++i) {
    next = graph.sole_reader(next->outputs[0]);
  }
  return is_softmax(next) || is_softmax(graph.producer(where.inputs.back()));
}

void declare_wide(Declaration& value, const std::string& name) {
  value.name = name;
  if (is_half(value.type.element)) value.type.element = kWide;
}

/// Works out the new nodes of one graph, and leaves the graph as it is but for new constants.
class Widener {
 public:
  /// For a subgraph, with the names that it defines itself.
  explicit Widener(GraphEditor& graph, Widener* outer = nullptr, NameSet own = {})
      : graph_(graph), outer_(outer), own_(std::move(own)) {
    graph.rewrite_each([&](const Node& node) {
      nodes_.push_back(&node);
      if (node.domain.empty() && opset_ < kCastSince) opset_ = node.opset;
      return false;
    });
    if (outer != nullptr) opset_ = outer->opset_;
    find_movers_near_arithmetic();
  }

  const std::vector<const Node*>& nodes() const { return nodes_; }
  int rewrites() const { return rewrites_; }

  /// What takes the place of each of nodes() in turn; empty when that stays.
  std::vector<Node> rewrite(const Node& node) {
    if (halves_of(node).empty() && !has_subgraphs(node)) return {};
    place_ = node.origin.index;
    const int before = root().rewrites_;
    Node result = node;
    const Role role = role_of(node);
    if (role != Role::kNeedsHalves) root().opset_ = cast_opset(node);
    if (role == Role::kCasts) {
      rewrite_cast(result);
    } else if (should_widen(node, role)) {
      edit_subgraphs(result, [&](Graph& subgraph) { rewrite_subgraph(subgraph, true); });
      widen(result, node);
    } else {
      edit_subgraphs(result, [&](Graph& subgraph) { rewrite_subgraph(subgraph, false); });
      for (const std::string& name : node.inputs) require_narrow(name);
    }
    made_.push_back(std::move(result));
    for (const std::string& name : node.outputs) {
      // Here, so that all its readers see the same value.
      if (is_computed_wide(name) && discontinuous_reader(graph_, name) != nullptr) round_twin(name);
      const bool leaves_graph =
          is_computed_wide(name) && !graph_.is_used_only_by(name, graph_.readers(name));
      if (leaves_graph) require_narrow(name);
    }
    if (root().rewrites_ == before) made_.clear();
    return std::exchange(made_, {});
  }

 private:
  Widener& root() { return outer_ != nullptr ? outer_->root() : *this; }

  Widener& owner(const std::string& name) {
    return outer_ == nullptr || own_.contains(name) ? *this : outer_->owner(name);
  }

  bool holds_halves(const std::string& name) const { return is_half(graph_.fact(name).type); }
  bool is_computed_wide(const std::string& name) { return owner(name).computed_.contains(name); }

  Names halves_of(const Node& node) const {
    Names names = values_of(node);
    std::erase_if(names, [&](const std::string& name) { return !holds_halves(name); });
    return names;
  }

  /// For the casts around a node. One of another domain goes by the standard nodes near it.
  int cast_opset(const Node& node) const { return node.domain.empty() ? node.opset : opset_; }

  Role role_of(const Node& node) const {
    const Operator* op = node.domain == kMlDomain ? nullptr : find_operator(node);
    const auto is_known = [&](const std::string& name) { return is_plain(graph_.fact(name)); };
    if (op == nullptr || cast_opset(node) < kCastSince || has_trait(node, Trait::kKeepsHalves) ||
        !std::ranges::all_of(values_of(node), is_known) ||
        std::ranges::all_of(node.outputs, &std::string::empty)) {
      return Role::kNeedsHalves;
    }
    if (has_subgraphs(node)) return Role::kControls;
    if (has_trait(node, Trait::kCasts)) return Role::kCasts;
    const auto is_real = [&](const std::string& name) {
      return name.empty() || (kFloats + kHalfTypes).kSet.contains(graph_.fact(name).type);
    };
    if (op->flops != nullptr && std::ranges::none_of(node.outputs, is_real)) return Role::kInspects;
    return op->flops == nullptr ? Role::kMoves : Role::kComputes;
  }

  /// The nodes that move halves to or from arithmetic, directly or through each other.
  void find_movers_near_arithmetic() {
    Names reached;
    std::unordered_map<std::string, std::vector<const Node*>> movers;
    for (const Node* node : nodes_) {
      const Names halves = halves_of(*node);
      const Role role = halves.empty() ? Role::kNeedsHalves : role_of(*node);
      for (const std::string& name : halves) {
        if (role == Role::kComputes) reached.push_back(name);
        if (role == Role::kMoves) movers[name].push_back(node);
      }
    }
    while (!reached.empty()) {
      const auto entry = movers.extract(reached.back());
      reached.pop_back();
      if (!entry) continue;
      for (const Node* node : entry.mapped()) {
        if (!movers_near_arithmetic_.insert(node).second) continue;
        std::ranges::move(halves_of(*node), std::back_inserter(reached));
      }
    }
  }

  bool should_widen(const Node& node, Role role) {
    if (role == Role::kNeedsHalves || halves_of(node).empty()) return false;
    if (reads_half_table(graph_, node)) return false;
    if (role == Role::kControls) return has_plain_edges(node) && !shows_rounding(node);
    const bool reads_wide =
        std::ranges::any_of(node.inputs, [&](const auto& name) { return is_computed_wide(name); });
    if (role == Role::kInspects && !reads_wide) return false;
    if (role == Role::kMoves && !reads_wide && !movers_near_arithmetic_.contains(&node))
      return false;
    return works_wide(node) || graph_.decline(node, "it cannot be written for float32");
  }

  /// Whether the node's rule takes float32 for the halves, and then gives float32 for them.
  bool works_wide(const Node& node) const {
    Node wide = node;
    widen_attributes(wide);
    std::vector<const Fact*> inputs = graph_.input_facts(node);
    std::vector<Fact> twins(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] == nullptr || !is_half(inputs[i]->type)) continue;
      twins[i] = {.type = kWide, .dims = inputs[i]->dims};
      inputs[i] = &twins[i];
    }
    try {
      return std::ranges::equal(node.outputs, infer_node(wide, Inputs<Fact>(inputs)),
                                [&](const std::string& name, const Fact& fact) {
                                  const ElementType type = graph_.fact(name).type;
                                  return name.empty() ||
                                         fact.type == (is_half(type) ? kWide : type);
                                });
    } catch (const Error&) {
      return false;
    }
  }

  /// Whether a jump in or after a loop or branch could tell if the halves that it hands on were
  /// wider.
  bool shows_rounding(const Node& control) const {
    return is_discontinuous(graph_, control) ||
           std::ranges::any_of(control.outputs, [&](const std::string& name) {
             return holds_halves(name) && discontinuous_reader(graph_, name) != nullptr;
           });
  }

  bool has_plain_edges(const Node& node) const {
    bool plain = true;
    for_each_subgraph(node, [&](const Graph& subgraph) {
      Graph copy = subgraph;
      const GraphEditor inner(copy, &graph_);
      for (const auto* edge : {&subgraph.inputs, &subgraph.outputs}) {
        for (const Declaration& value : *edge) plain = plain && is_plain(inner.fact(value.name));
      }
    });
    return plain;
  }

  /// Whether the node must get the values that the half type would hold.
  bool sees_rounding(const Node& node) const {
    if (node.is("Where")) return !masks_softmax(graph_, node);
    if (node.is("IsNaN")) return is_discontinuous(graph_, node);
    return !has_subgraphs(node) &&
           (is_discontinuous(graph_, node) || role_of(node) == Role::kInspects ||
            has_trait(node, Trait::kSeesTies));
  }

  void widen(Node& node, const Node& original) {
    widen_attributes(node);
    const bool rounds = sees_rounding(original);
    const bool scales = (node.is("Mul") || node.is("Div")) &&
                        discontinuous_reader(graph_, original.outputs[0]) == nullptr;
    for (std::string& name : node.inputs) {
      if (!holds_halves(name)) continue;
      if (may_pack_halves(graph_, original, name)) {
        name = own_twin(name);
        continue;
      }
      if (rounds) round_twin(name);
      const auto factor = scales ? restored_factor(graph_.constant(name)) : std::nullopt;
      name =
          factor ? graph_.new_constant(fmt::format("{}_float32", name), *factor) : wide_form(name);
    }
    for (std::string& name : node.outputs) {
      if (holds_halves(name)) name = define_wide(name);
    }
    ++root().rewrites_;
  }

  /// The model's own casts stay, and read and write real halves.
  void rewrite_cast(Node& cast) {
    if (cast.is("CastLike")) {
      cast.op_type = "Cast";
      cast.attributes.set("to", static_cast<int64_t>(graph_.fact(cast.outputs[0]).type));
      cast.inputs.pop_back();
      ++root().rewrites_;
    }
    require_narrow(cast.inputs[0]);
  }

  void rewrite_subgraph(Graph& subgraph, bool with_wide_edges) {
    GraphEditor editor(subgraph, &graph_);
    NameSet own;
    for_each_definition(subgraph, [&](const std::string& name) { own.insert(name); });
    Widener inner(editor, this, std::move(own));
    for (Declaration& input : subgraph.inputs) {
      if (with_wide_edges && inner.holds_halves(input.name)) {
        declare_wide(input, inner.define_wide(input.name));
      }
    }
    std::vector<Node> nodes;
    for (const Node* node : inner.nodes()) {
      std::vector<Node> made = inner.rewrite(*node);
      if (made.empty()) nodes.push_back(*node);
      std::ranges::move(made, std::back_inserter(nodes));
    }
    for (Declaration& output : subgraph.outputs) {
      if (!with_wide_edges || !inner.holds_halves(output.name)) {
        inner.require_narrow(output.name);
        continue;
      }
      // The twin may belong to an outer graph, or be an output already.
      const std::string name = editor.fresh_name(output.name + "_float32");
      inner.add_cast(inner.wide_form(output.name), name, kWide);
      declare_wide(output, name);
    }
    std::ranges::move(inner.made_, std::back_inserter(nodes));
    subgraph.nodes = std::move(nodes);
  }

  /// Names the twin of a value that will not be made in its own type.
  std::string define_wide(const std::string& name) {
    computed_.insert(name);
    return twins_[name] = graph_.fresh_name(name + "_float32");
  }

  std::string wide_form(const std::string& name) {
    if (Widener& home = owner(name); &home != this) return home.wide_form(name);
    if (const auto found = twins_.find(name); found != twins_.end()) return found->second;
    if (const Tensor* constant = graph_.constant(name)) {
      return twins_[name] = graph_.new_constant(name + "_float32", convert(*constant, kWide));
    }
    return widen_narrow_form(name);
  }

  std::string widen_narrow_form(const std::string& name) { return twins_[name] = own_twin(name); }

  /// For one reader.
  std::string own_twin(const std::string& name) {
    std::string twin = graph_.fresh_name(name + "_float32");
    add_cast(name, twin, kWide);
    return twin;
  }

  /// Gives the readers from here on a twin that has been through the half type.
  void round_twin(const std::string& name) {
    Widener& home = owner(name);
    if (!home.computed_.contains(name) || !home.rounded_.insert(name).second) return;
    require_narrow(name);
    home.widen_narrow_form(name);
  }

  void require_narrow(const std::string& name) {
    Widener& home = owner(name);
    if (home.computed_.contains(name) && home.narrowed_.insert(name).second) {
      home.add_cast(home.twins_.at(name), name, home.graph_.fact(name).type);
    }
  }

  void add_cast(const std::string& from, const std::string& to, ElementType type) {
    const std::string name = graph_.fresh_name("cast_" + to);
    made_.push_back({.op_type = "Cast",
                     .inputs = {from},
                     .outputs = {to},
                     .attributes = {{"to", static_cast<int64_t>(type)}},
                     .opset = root().opset_,
                     .name = name,
                     .origin = {name, "Cast", "", place_, {name}}});
    ++root().rewrites_;
  }

  GraphEditor& graph_;
  Widener* outer_;
  NameSet own_;
  std::vector<const Node*> nodes_;
  std::unordered_set<const Node*> movers_near_arithmetic_;
  Renaming twins_;
  /// The values whose twins are computed directly, those of them that have been cast back, and
  /// those whose twins have then been made anew.
  NameSet computed_;
  NameSet narrowed_;
  NameSet rounded_;
  /// What will stand in the place of the node at hand, and that node's index in the user's graph.
  std::vector<Node> made_;
  int place_ = 0;
  /// Of the default domain. The root's is that of the casts.
  int opset_ = 0;
  /// Counts only in the root.
  int rewrites_ = 0;
};

/// An editor has one place for each node, so several stand there as a group until it has finished.
Node group_of(std::vector<Node> nodes) {
  if (nodes.size() == 1) return std::move(nodes[0]);
  Node group{.op_type = "Widened", .domain = std::string(kFusedDomain), .origin = nodes[0].origin};
  NameSet seen;
  for (const Node& node : nodes) {
    for (const std::string& name : names_read(node)) {
      if (seen.insert(name).second) group.inputs.push_back(name);
    }
    seen.insert(node.outputs.begin(), node.outputs.end());
    group.outputs.insert(group.outputs.end(), node.outputs.begin(), node.outputs.end());
  }
  group.body = std::move(nodes);
  return group;
}

}  // namespace

int widen_halves(GraphEditor& graph) {
  Widener widener(graph);
  // The widener asks about the graph as it was, so the edits come afterwards.
  std::vector<std::pair<const Node*, Node>> replacements;
  for (const Node* node : widener.nodes()) {
    std::vector<Node> made = widener.rewrite(*node);
    if (!made.empty()) replacements.emplace_back(node, group_of(std::move(made)));
  }
  for (auto& [node, replacement] : replacements) graph.replace(*node, std::move(replacement));
  return widener.rewrites();
}

}  // namespace pellucid
