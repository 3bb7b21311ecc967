#include "ops/schema/registry.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <limits>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/fail.h"
#include "ops/custom/custom_operator.h"
#include "ops/schema/families.h"

namespace pellucid {
namespace {

constexpr std::array kFamilies{
    Family{"Functions", unary_operators},
    Family{"Activations", activation_operators},
    Family{"Arithmetic", binary_operators},
    Family{"Arithmetic", cumulative_operators},
    Family{"Logic", logic_operators},
    Family{"Logic", bitwise_operators},
    Family{"Reductions", reduction_operators},
    Family{"Products", matmul_operators},
    Family{"Products", einsum_operators},
    Family{"Products", linear_algebra_operators},
    Family{"Convolution", convolution_operators},
    Family{"Convolution", conv_transpose_operators},
    Family{"Pooling", pooling_operators},
    Family{"Normalization", normalization_operators},
    Family{"Normalization", channel_normalization_operators},
    Family{"Recurrent", recurrent_operators},
    Family{"Attention", attention_operators},
    Family{"Attention", group_query_attention_operators},
    Family{"Attention", rotary_embedding_operators},
    Family{"Attention", linear_attention_operators},
    Family{"Mixtures of experts", mixture_of_experts_operators},
    Family{"Quantization", quantization_operators},
    Family{"Quantization", matmul_bnb4_operators},
    Family{"Quantization", quantized_gemm_operators},
    Family{"Quantization", block_quantized_operators},
    Family{"Quantization", packing_operators},
    Family{"Losses", loss_operators},
    Family{"Generators", generator_operators},
    Family{"Random numbers", random_operators},
    Family{"Copies and casts", cast_operators},
    Family{"Reshaping", reshaping_operators},
    Family{"Moving data", rearranging_operators},
    Family{"Moving data", slicing_operators},
    Family{"Moving data", padding_operators},
    Family{"Moving data", block_moving_operators},
    Family{"Indexing", indexing_operators},
    Family{"Indexing", scatter_operators},
    Family{"Indexing", selection_operators},
    Family{"Images", resize_operators},
    Family{"Images", patch_operators},
    Family{"Images", sampling_operators},
    Family{"Images", detection_operators},
    Family{"Signals", signal_operators},
    Family{"Control flow", control_operators},
    Family{"Sequences and optionals", sequence_operators},
    Family{"Sequences and optionals", optional_operators},
    Family{"Text", string_operators},
    Family{"Text", text_operators},
    Family{"Classical machine learning", ml_linear_operators},
    Family{"Classical machine learning", ml_tree_operators},
    Family{"Classical machine learning", ml_feature_operators},
    Family{"Classical machine learning", ml_map_operators},
};

std::vector<Operator> gather_families() {
  std::vector<Operator> operators;
  for (const Family& family : kFamilies) {
    std::ranges::copy(family.operators(), std::back_inserter(operators));
  }
  std::ranges::sort(operators, {}, &Operator::name);
  return operators;
}

int newest_opset(std::string_view domain) {
  // It has had one version, and onnxruntime takes an import of any.
  if (domain == kMicrosoftDomain) return std::numeric_limits<int>::max();
  return domain == kMlDomain ? kNewestMlOpset : kNewestOpset;
}

/// Domains are few, and seldom share a name.
struct HashOfName {
  size_t operator()(OperatorId id) const { return std::hash<std::string_view>()(id.name); }
};

/// What a value of this type is, if the engine cannot hold one: "a sparse tensor".
std::string describe_unsupported(const ValueType& type) {
  switch (type.kind) {
    case ValueType::Kind::kSparseTensor:
      return "a sparse tensor";
    case ValueType::Kind::kSequence:
    case ValueType::Kind::kOptional:
    case ValueType::Kind::kMap: {
      const std::string item = describe_unsupported(type.content.at(0));
      return item.empty() ? "" : "a container of " + item;
    }
    default:
      if (type.element == ElementType::kUndefined || kTensorTypes.contains(type.element)) {
        return "";
      }
      return fmt::format("a tensor of {}", name_of(type.element));
  }
}

/// Why a standard operator is left out on purpose; empty for any other.
std::string_view reason_to_refuse(const Node& node) {
  if (node.domain == "ai.onnx.training" || node.domain == "ai.onnx.preview.training") {
    return "training is out of scope";
  }
  if (node.domain.starts_with("ai.onnx.preview")) {
    return "the operators of a preview domain may still change";
  }
  return node.is("ImageDecoder") ? "Pellucid has no codecs, so decode images before the run" : "";
}

/// Attributes that mean nothing to any operator: the standard leaves names that begin with two
/// underscores to tools, and its first opsets had a hint about reusing memory.
bool is_annotation(std::string_view name, int opset) {
  return name.starts_with("__") || (name == "consumed_inputs" && opset < 6);
}

/// Collects everything in a graph that cannot run.
class Obstacles {
 public:
  void visit(const Graph& graph) {
    visit("input", graph.inputs);
    visit("output", graph.outputs);
    for (const Node& node : graph.nodes) visit(node);
  }

  /// Empty when there are none.
  std::string describe() const {
    std::string text;
    const auto add = [&](const std::string& part) { text += (text.empty() ? "" : "; ") + part; };
    for (const auto& [domain, opset] : opsets_) {
      if (opset <= newest_opset(domain)) continue;
      add(fmt::format("opset {}{} is newer than {}, the newest supported", opset,
                      domain.empty() ? "" : " of " + domain, newest_opset(domain)));
    }
    std::string list;
    for (const auto& [name, count] : operators_) {
      list += fmt::format("{}{} ({} node{})", list.empty() ? "" : ", ", name, count,
                          count == 1 ? "" : "s");
    }
    if (!list.empty()) add("unsupported operators: " + list);
    for (const std::string_view reason : reasons_) add(std::string(reason));
    for (const auto& [fault, node] : attributes_) add(fmt::format("{}: {}", node, fault));
    for (const std::string& value : values_) add(value);
    return text;
  }

 private:
  void visit(std::string_view role, const std::vector<Declaration>& values) {
    for (const Declaration& value : values) {
      const std::string what = describe_unsupported(value.type);
      if (what.empty()) continue;
      values_.insert(fmt::format("{} '{}' is {}, which is not supported", role, value.name, what));
    }
  }

  void visit(const Node& node) {
    for (const Node& member : node.body) visit(member);
    if (node.is_fused() || node.custom) return;

    if (node.domain.empty() || node.domain == kMlDomain) {
      opsets_[node.domain] = std::max(opsets_[node.domain], node.opset);
    }
    if (const Operator* op = find_definition(OperatorId(node)); op == nullptr) {
      ++operators_[node.domain.empty() ? node.op_type : node.domain + "." + node.op_type];
      if (const std::string_view reason = reason_to_refuse(node); !reason.empty()) {
        reasons_.insert(reason);
      }
    } else if (node.opset < op->since) {
      ++operators_[fmt::format("{} before opset {}", node.op_type, op->since)];
    } else if (node.opset <= newest_opset(node.domain)) {
      visit_attributes(*op, node);
    }
    for (const Attribute& attribute : node.attributes) {
      if (const auto* graph = std::get_if<Subgraph>(&attribute.value)) {
        visit(**graph);
      } else if (const auto* graphs = std::get_if<std::vector<Subgraph>>(&attribute.value)) {
        for (const Subgraph& each : *graphs) visit(*each);
      }
    }
  }

  void visit_attributes(const Operator& op, const Node& node) {
    for (const Attribute& given : node.attributes) {
      if (is_annotation(given.name, node.opset)) continue;
      const bool is_declared = std::ranges::any_of(op.attributes, [&](const auto& schema) {
        return schema.name == given.name && schema.exists_in(node.opset);
      });
      if (is_declared) continue;
      attributes_.emplace(
          fmt::format("{} has no attribute '{}' in opset {}", op.name, given.name, node.opset),
          node.label());
    }
  }

  std::map<std::string, int> opsets_;
  std::map<std::string, int> operators_;
  /// Each with the first node that has it.
  std::map<std::string, std::string> attributes_;
  std::set<std::string_view> reasons_;
  std::set<std::string> values_;
};

}  // namespace

std::span<const Family> all_families() { return kFamilies; }

std::span<const Operator> all_operators() {
  static const std::vector<Operator> kOperators = gather_families();
  return kOperators;
}

const Operator* find_definition(OperatorId id) {
  static const auto kById = [] {
    std::unordered_map<OperatorId, const Operator*, HashOfName> by_id;
    for (const Operator& op : all_operators()) by_id.emplace(OperatorId(op.domain, op.name), &op);
    return by_id;
  }();
  const auto found = kById.find(id);
  return found == kById.end() ? nullptr : found->second;
}

const Operator* find_operator(const Node& node) {
  if (node.custom) return &custom_call_operator();
  const Operator* op = find_definition(OperatorId(node));
  return op != nullptr && node.opset >= op->since && node.opset <= newest_opset(op->domain)
             ? op
             : nullptr;
}

void require_supported(const Graph& graph) {
  Obstacles obstacles;
  obstacles.visit(graph);
  const std::string text = obstacles.describe();
  if (!text.empty()) fail(ErrorKind::kUnsupported, "{}", text);
}

}  // namespace pellucid
