#include "passes/rewrite/graph_editor.h"

#include <algorithm>
#include <iterator>

#include "core/system/limits.h"
#include "passes/rewrite/expansion.h"

namespace pellucid {
namespace {

void rename_output(Node& node, const std::string& from, const std::string& to) {
  std::ranges::replace(node.outputs, from, to);
  for (Node& part : node.body) rename_output(part, from, to);
}

/// The nodes that will be in the place of `node` when the editor has finished.
template <typename AnyNode>
std::span<AnyNode> final_nodes(AnyNode& node) {
  return node.is_fused(Expansion::kKind) ? std::span(node.body) : std::span(&node, 1);
}

}  // namespace

GraphEditor::GraphEditor(Graph& graph, GraphEditor* outer) : graph_(graph), outer_(outer) {
  int64_t constants = 0;
  for (const Initializer& constant : graph.initializers) constants += constant.value.size();
  for (const Node& node : graph.nodes) {
    const auto* value = std::get_if<Tensor>(node.attributes.find_value("value"));
    if (value != nullptr) constants += value->size();
  }
  const auto more = static_cast<int64_t>(limits().folded_bytes / sizeof(float));
  folding_budget_ = {constants + more, 4096 * constants + 64 * std::min(more, int64_t{1} << 52)};
  index();
}

void GraphEditor::refresh() {
  finish();
  index();
}

void GraphEditor::index() {
  facts_ = infer_graph_naming_sizes(graph_, outer_ != nullptr ? &outer_->facts_ : nullptr).facts;
  const size_t count = graph_.nodes.size();
  removed_.assign(count, false);
  captures_.assign(count, {});
  used_output_.assign(count, 0);
  values_.clear();
  values_.reserve(facts_.size());
  for (const Declaration& input : graph_.inputs) values_[input.name].is_input = true;
  for (const Declaration& output : graph_.outputs) values_[output.name].is_output = true;
  // An annotation is true only while the values that it names stay what they are.
  for (const QuantizationAnnotation& annotation : graph_.quantization) {
    values_[annotation.name].is_output = true;
    for (const auto& [role, name] : annotation.parameters) values_[name].is_output = true;
  }
  for (size_t i = 0; i < graph_.initializers.size(); ++i) {
    values_[graph_.initializers[i].name].initializer = i;
  }
  for (size_t at = 0; at < count; ++at) link(at);
  node_changes_.clear();
}

void GraphEditor::finish() {
  std::erase_if(graph_.value_info, [&](const Declaration& declaration) {
    return !is_used(declaration.name) && producer(declaration.name) == nullptr;
  });
  std::erase_if(graph_.initializer_info,
                [&](const Declaration& info) { return value(info.name).initializer == kNowhere; });
  std::erase_if(graph_.initializers, [&](const Initializer& initializer) {
    return value(initializer.name).initializer == kNowhere;
  });
  std::vector<Node> kept;
  kept.reserve(graph_.nodes.size());
  for (Node& node : graph_.nodes) {
    if (!removed_[position(node)]) std::ranges::move(final_nodes(node), std::back_inserter(kept));
  }
  graph_.nodes = std::move(kept);
}

const Fact& GraphEditor::fact(const std::string& name) const {
  static const Fact kUnknown;
  const auto found = facts_.find(name);
  return found != facts_.end() ? found->second : kUnknown;
}

std::vector<const Fact*> GraphEditor::input_facts(const Node& node) const {
  std::vector<const Fact*> facts;
  facts.reserve(node.inputs.size());
  for (const std::string& name : node.inputs) facts.push_back(name.empty() ? nullptr : &fact(name));
  return facts;
}

bool GraphEditor::is_checked(const Node& node) const {
  return node.has_output(0) && fact(node.outputs[0]).type != ElementType::kUndefined;
}

int GraphEditor::least_rank(const std::string& name) const {
  const Fact& found = fact(name);
  return found.dims ? found.rank() : 0;
}

const Tensor* GraphEditor::constant(const std::string& name) const {
  const std::optional<Tensor>& known = fact(name).value;
  return known ? &*known : nullptr;
}

const Node* GraphEditor::producer(const std::string& name) const {
  const size_t at = value(name).producer;
  return at != kNowhere ? &graph_.nodes[at] : nullptr;
}

bool GraphEditor::is_used(const std::string& name) const {
  const Value& found = value(name);
  return found.is_output || !found.reads.empty();
}

const Node* GraphEditor::sole_reader(const std::string& name) const {
  const Value& found = value(name);
  if (found.is_output || found.reads.size() != 1) return nullptr;
  return &graph_.nodes[found.reads.begin()->first];
}

bool GraphEditor::is_used_only_by(const std::string& name,
                                  const std::vector<const Node*>& nodes) const {
  const Value& found = value(name);
  return !found.is_output && std::ranges::all_of(found.reads, [&](const Read& read) {
    return std::ranges::find(nodes, &graph_.nodes[read.first]) != nodes.end();
  });
}

std::vector<const Node*> GraphEditor::readers(const std::string& name) const {
  std::vector<const Node*> nodes;
  for (const Read& read : value(name).reads) nodes.push_back(&graph_.nodes[read.first]);
  return nodes;
}

std::string GraphEditor::other_use(const std::string& name,
                                   const std::vector<const Node*>& nodes) const {
  const Value& found = value(name);
  if (found.is_output) {
    const bool is_listed =
        std::ranges::find(graph_.outputs, name, &Declaration::name) != graph_.outputs.end();
    return is_listed ? "is also an output of the graph" : "is named by a quantization annotation";
  }
  for (const Read& read : found.reads) {
    const Node& reader = graph_.nodes[read.first];
    if (std::ranges::find(nodes, &reader) == nodes.end())
      return "is also read by " + reader.label();
  }
  return "is read twice";
}

int GraphEditor::rewrite_each(const Rule& rule, Order order) {
  int rewrites = 0;
  const size_t count = graph_.nodes.size();
  for (size_t i = 0; i < count; ++i) {
    const size_t at = order == Order::kForward ? i : count - 1 - i;
    if (removed_[at] || !rule(graph_.nodes[at])) continue;
    ++rewrites;
    remove_abandoned();
  }
  update_subgraphs();
  return rewrites;
}

void GraphEditor::replace(const Node& node, Node replacement) {
  const size_t at = position(node);
  unlink(at);
  // A fused node has these in its body.
  if (!replacement.is_fused() && replacement.origin.name == node.origin.name) {
    replacement.doc = node.doc;
    replacement.metadata = node.metadata;
  }
  graph_.nodes[at] = std::move(replacement);
  link(at);
}

void GraphEditor::replace(const Node& node, const std::vector<Tensor>& values) {
  remove(position(node));
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (is_used(node.outputs[i])) add_constant(node.outputs[i], values[i]);
  }
}

bool GraphEditor::bypass(const Node& node, const std::string& source) {
  const std::string& result = node.outputs[0];
  if (!value(result).is_output) {
    remove(position(node));
    redirect_reads(result, source);
    return true;
  }
  // The source takes the output's name.
  Value& origin = values_[source];
  if (origin.producer == kNowhere || origin.is_output) return false;
  remove(position(node));
  rename_output(graph_.nodes[origin.producer], source, result);
  values_[result].producer = std::exchange(origin.producer, kNowhere);
  redirect_reads(source, result);
  return true;
}

bool GraphEditor::merge(const Node& node, const Node& twin) {
  if (node.outputs.size() == 1) return bypass(node, std::string(twin.outputs[0]));
  const auto is_output = [&](const std::string& name) { return value(name).is_output; };
  if (std::ranges::any_of(node.outputs, is_output)) return false;
  remove(position(node));
  for (size_t i = 0; i < node.outputs.size(); ++i) redirect_reads(node.outputs[i], twin.outputs[i]);
  return true;
}

std::string GraphEditor::new_constant(const std::string& stem, Tensor constant) {
  std::string name = fresh_name(stem);
  add_constant(name, std::move(constant));
  return name;
}

std::string GraphEditor::revise_constant(const std::string& name, Tensor revised) {
  const size_t index = value(name).initializer;
  if (index != kNowhere && sole_reader(name) != nullptr) {
    facts_[name] = Fact::of(revised);
    graph_.initializers[index].value = std::move(revised);
    return name;
  }
  return new_constant(name, std::move(revised));
}

void GraphEditor::refine(const std::string& name, Fact fact) { facts_[name] = std::move(fact); }

int GraphEditor::remove_unused() {
  for (const auto& [name, entry] : values_) {
    if (entry.reads.empty()) abandoned_.push_back(name);
  }
  return remove_abandoned();
}

GraphEditor::FoldingBudget& GraphEditor::folding_budget() {
  return outer_ != nullptr ? outer_->folding_budget() : folding_budget_;
}

bool GraphEditor::decline(const Node& node, std::string reason) {
  // Several formulas may meet the same obstacle.
  if (!near_misses_.empty() && near_misses_.back().node == node.origin.name &&
      near_misses_.back().reason == reason) {
    return false;
  }
  near_misses_.push_back({node.origin.name, node.origin.op_type, std::move(reason)});
  return false;
}

void GraphEditor::report_to(PassReport& report) {
  for (const auto& [op_type, change] : std::exchange(node_changes_, {})) {
    report.node_changes[op_type] += change;
    if (report.node_changes[op_type] == 0) report.node_changes.erase(op_type);
  }
  for (NearMiss& miss : std::exchange(near_misses_, {}))
    report.near_misses.push_back(std::move(miss));
}

const GraphEditor::Value& GraphEditor::value(const std::string& name) const {
  static const Value kAbsent;
  const auto found = values_.find(name);
  return found != values_.end() ? found->second : kAbsent;
}

size_t GraphEditor::position(const Node& node) const { return &node - graph_.nodes.data(); }

std::string GraphEditor::fresh_name(const std::string& stem) {
  if (outer_ != nullptr) return outer_->fresh_name(stem);
  if (!fresh_names_) fresh_names_.emplace().avoid(graph_);
  return fresh_names_->make(stem);
}

void GraphEditor::add_constant(const std::string& name, Tensor constant) {
  values_[name].initializer = graph_.initializers.size();
  facts_[name] = Fact::of(constant);
  graph_.initializers.push_back({name, std::move(constant)});
}

void GraphEditor::link(size_t at) {
  const Node& node = graph_.nodes[at];
  for (const Node& each : final_nodes(node)) ++node_changes_[each.op_type];
  captures_[at] = captured_names(node);
  size_t slot = 0;
  for (const auto* names : {&node.inputs, &std::as_const(captures_[at])}) {
    for (const std::string& name : *names) {
      if (!name.empty()) values_[name].reads.emplace(at, slot);
      ++slot;
    }
  }
  for (const std::string& name : node.outputs) {
    if (!name.empty()) values_[name].producer = at;
  }
}

void GraphEditor::unlink(size_t at) {
  const Node& node = graph_.nodes[at];
  for (const Node& each : final_nodes(node)) --node_changes_[each.op_type];
  size_t slot = 0;
  for (const auto* names : {&node.inputs, &std::as_const(captures_[at])}) {
    for (const std::string& name : *names) {
      std::set<Read>& reads = values_[name].reads;
      if (reads.erase({at, slot++}) != 0 && reads.empty()) abandoned_.push_back(name);
    }
  }
  for (const std::string& name : node.outputs) values_[name].producer = kNowhere;
}

void GraphEditor::remove(size_t at) {
  unlink(at);
  removed_[at] = true;
  stale_subgraphs_.erase(at);
}

int GraphEditor::remove_abandoned() {
  int count = 0;
  while (!abandoned_.empty()) {
    const std::string name = std::move(abandoned_.back());
    abandoned_.pop_back();
    Value& entry = values_[name];
    if (entry.is_input || is_used(name)) continue;
    if (entry.initializer != kNowhere) {
      graph_.initializers[std::exchange(entry.initializer, kNowhere)].value = {};
      facts_.erase(name);
      ++count;
    } else if (entry.producer != kNowhere && !has_used_output(entry.producer)) {
      remove(entry.producer);
      ++count;
    }
  }
  return count;
}

bool GraphEditor::has_used_output(size_t at) {
  // Starting at the output last found in use keeps a Split into thousands linear.
  const std::vector<std::string>& outputs = graph_.nodes[at].outputs;
  for (size_t tried = 0; tried < outputs.size(); ++tried, ++used_output_[at]) {
    if (is_used(outputs[used_output_[at] % outputs.size()])) return true;
  }
  return false;
}

void GraphEditor::redirect_reads(const std::string& from, const std::string& to) {
  std::set<Read>& reads = values_[from].reads;
  while (!reads.empty()) {
    const auto [at, slot] = *reads.begin();
    Node& reader = graph_.nodes[at];
    if (reader.is_fused()) {
      unlink(at);
      rename_reads(reader, names_from({{from, to}}));
      link(at);
      continue;
    }
    if (slot < reader.inputs.size()) {
      reader.inputs[slot] = to;
    } else {
      captures_[at][slot - reader.inputs.size()] = to;
      stale_subgraphs_.insert(at);
    }
    values_[to].reads.insert(reads.extract(reads.begin()));
  }
}

void GraphEditor::update_subgraphs() {
  for (const size_t at : std::exchange(stale_subgraphs_, {})) {
    Node& node = graph_.nodes[at];
    const std::vector<std::string> old_names = captured_names(node);
    Renaming renaming;
    for (size_t i = 0; i < old_names.size(); ++i) {
      if (old_names[i] != captures_[at][i]) renaming.emplace(old_names[i], captures_[at][i]);
    }
    unlink(at);
    rename_reads(node, names_from(renaming));
    link(at);
  }
}

}  // namespace pellucid
