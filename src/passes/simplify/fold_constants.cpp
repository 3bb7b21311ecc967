#include <algorithm>
#include <limits>
#include <unordered_set>

#include "core/tensor/shape.h"
#include "core/tensor/string_memory.h"
#include "ops/schema/apply.h"
#include "ops/schema/evaluate.h"
#include "ops/schema/registry.h"
#include "passes/passes.h"
#include "passes/quantize/packed_weights.h"
#include "pellucid/error.h"

namespace pellucid {
namespace {

/// How many more elements a node may write than it reads. A larger fill or broadcast is cheaper to
/// repeat in each run than to store and load.
constexpr int64_t kMostGrowthOfNode = int64_t{1} << 18;

/// Grows as a fact says more.
int64_t knowledge(const Fact& fact) {
  const auto of_dims = [](const std::optional<Dims>& dims) -> int64_t {
    return dims ? 1 + std::ranges::count_if(*dims, &Dim::is_number) : 0;
  };
  if (fact.value) return std::numeric_limits<int64_t>::max();
  return (fact.type != ElementType::kUndefined ? 1 : 0) + of_dims(fact.dims) +
         of_dims(fact.elements);
}

class ConstantFolder {
 public:
  explicit ConstantFolder(GraphEditor& graph) : graph_(graph), budget_(graph.folding_budget()) {}

  bool fold(const Node& node) {
    const Operator* op = find_operator(node);
    if (op == nullptr || !op->is_foldable(node)) return false;
    try {
      update_facts(node);
      // Weights stay quantized: saved, they are smaller, and a back end may multiply them so.
      if (node.is("DequantizeLinear")) return false;
      if (budget_.keeps_packed_gemms &&
          (!packed_gemm_from(graph_, node).empty() || tied_gather_after(graph_, node) != nullptr)) {
        return false;
      }
      // One name for shared weights lets a back end pack them once.
      if (node.is("Identity") && graph_.is_checked(node) && reads_only_constants(node) &&
          graph_.bypass(node, node.inputs[0])) {
        return true;
      }
      std::optional<std::vector<Tensor>> values = inferred_outputs(node);
      if (values && reads_only_constants(node) && !fits_file(node)) return false;
      if (!values) values = computed_outputs(*op, node);
      if (!values) return false;
      graph_.replace(node, *values);
      return true;
    } catch (const Error&) {
      return false;  // The run that reaches the node reports it.
    }
  }

 private:
  /// Inference computes only small values, so folding can teach it more. Only the nodes after such
  /// a value are inferred again.
  void update_facts(const Node& node) {
    const auto is_refined = [&](const std::string& name) { return refined_.contains(name); };
    if (std::ranges::none_of(node.inputs, is_refined)) return;
    std::vector<Fact> facts = infer_node(node, Inputs<Fact>(graph_.input_facts(node)));
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      const std::string& name = node.outputs[i];
      if (name.empty() || knowledge(facts[i]) <= knowledge(graph_.fact(name))) continue;
      graph_.refine(name, std::move(facts[i]));
      refined_.insert(name);
    }
  }

  bool reads_only_constants(const Node& node) const {
    return std::ranges::all_of(node.inputs, [&](const std::string& name) {
      return name.empty() || graph_.constant(name) != nullptr;
    });
  }

  std::optional<std::vector<Tensor>> inferred_outputs(const Node& node) const {
    std::vector<Tensor> values;
    for (const std::string& name : node.outputs) {
      const Tensor* value = graph_.constant(name);
      if (value == nullptr && graph_.is_used(name)) return std::nullopt;
      values.push_back(value != nullptr ? *value : Tensor());
    }
    return values;
  }

  std::optional<std::vector<Tensor>> computed_outputs(const Operator& op, const Node& node) {
    if (!reads_only_constants(node) || !graph_.is_checked(node)) return std::nullopt;
    const std::optional<int64_t> growth = allowed_growth(node);
    if (!growth) {
      graph_.decline(node, "its result is too large to store, or of unknown size");
      return std::nullopt;
    }
    if (!fits_file(node)) return std::nullopt;
    const int64_t work = work_of(op, node);
    if (*growth > budget_.elements || work > budget_.work) return past_the_limit(node);
    budget_.work -= work;
    std::vector<const Tensor*> inputs;
    inputs.reserve(node.inputs.size());
    for (const std::string& name : node.inputs) inputs.push_back(graph_.constant(name));
    std::vector<Tensor> values = evaluate_node(node, Inputs<Tensor>(inputs));
    // Only the work tells how long strings become.
    int64_t added = *growth;
    for (const Tensor& value : values)
      added += static_cast<int64_t>(character_count(value) / sizeof(float));
    if (added > budget_.elements) return past_the_limit(node);
    budget_.elements -= added;
    refined_.insert(node.outputs.begin(), node.outputs.end());
    return values;
  }

  std::nullopt_t past_the_limit(const Node& node) {
    graph_.decline(
        node, "it is past the limit on folded constants, which PELLUCID_MAX_FOLDED_BYTES sets");
    return std::nullopt;
  }

  /// The arithmetic, and some for each element that a plain loop reads or writes.
  int64_t work_of(const Operator& op, const Node& node) const {
    constexpr int64_t kWorkOfElement = 4;
    const std::vector<const Fact*> inputs = graph_.input_facts(node);
    std::vector<Fact> outputs;
    int64_t elements = 0;
    for (const std::string& name : node.outputs) {
      outputs.push_back(name.empty() ? Fact{} : graph_.fact(name));
      if (!name.empty()) elements += element_count(outputs.back().shape());
    }
    for (const Fact* input : inputs) {
      if (input != nullptr) elements += element_count(input->shape());
    }
    return std::max(flops_of(op, node, Inputs<Fact>(inputs), outputs), kWorkOfElement * elements);
  }

  /// The elements that folding adds to the graph's constants; nothing when too many for one node.
  std::optional<int64_t> allowed_growth(const Node& node) const {
    if (node.is("Constant")) return 0;
    int64_t read = 0;
    int64_t freed = 0;
    for (const std::string& name : std::unordered_set(node.inputs.begin(), node.inputs.end())) {
      if (name.empty()) continue;
      const int64_t size = graph_.constant(name)->size();
      read += size;
      if (graph_.sole_reader(name) != nullptr) freed += size;
    }
    int64_t written = 0;
    for (const std::string& name : node.outputs) {
      if (name.empty()) continue;
      if (!graph_.fact(name).is_concrete()) return std::nullopt;
      written += element_count(graph_.fact(name).shape());
      if (written - read > kMostGrowthOfNode) return std::nullopt;
    }
    return written - freed;
  }

  /// Whether a saved file may grow by as much as folding the node adds to it.
  bool fits_file(const Node& node) {
    const auto bytes_of = [&](const std::string& name) {
      const Fact& fact = graph_.fact(name);
      return fact.is_concrete() ? element_count(fact.shape()) * stored_bits_of(fact.type) / 8 : 0;
    };
    int64_t added = 0;
    for (const std::string& name : node.outputs) added += name.empty() ? 0 : bytes_of(name);
    if (added <= budget_.bytes_of_node || node.is("Constant")) return true;
    for (const std::string& name : std::unordered_set(node.inputs.begin(), node.inputs.end())) {
      const bool is_stored = !name.empty() && graph_.producer(name) == nullptr;
      if (is_stored && graph_.sole_reader(name) != nullptr) added -= bytes_of(name);
    }
    return added <= budget_.bytes_of_node ||
           graph_.decline(node, "its result would make the saved file larger");
  }

  GraphEditor& graph_;
  GraphEditor::FoldingBudget& budget_;
  std::unordered_set<std::string> refined_;
};

}  // namespace

int fold_constants(GraphEditor& graph) {
  ConstantFolder folder(graph);
  return graph.rewrite_each([&](const Node& node) { return folder.fold(node); });
}

}  // namespace pellucid
