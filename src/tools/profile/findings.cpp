#include "tools/profile/findings.h"

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <utility>

#include "core/tensor/shape.h"
#include "profile/step_kinds.h"
#include "tools/profile/finding_text.h"
#include "tools/profile/profile.h"

namespace pellucid {
namespace {

constexpr double kLeastShare = 0.03;
constexpr double kLeastNanoseconds = 10'000;
/// A roofline ignores exponentials, shuffles and the like, so sound kernels reach down to here.
constexpr double kFarBelowRoof = 0.1;
/// A 3 x 3 filter has 18% on a map of 7 x 7, as at the end of most networks.
constexpr double kMuchPadding = 0.25;

using Nodes = std::vector<const NodeProfile*>;

double time_of(const NodeProfile* node) { return node->times.median; }

std::string node_text(const NodeProfile* node, double run) {
  const StepInfo& step = node->step;
  const std::string operand =
      step.inputs.empty()
          ? ""
          : fmt::format(" on {} {}", name_of(step.inputs[0].type), to_string(step.inputs[0].shape));
  return fmt::format("'{}' ({}{}{}) takes {} of the run", step.name, listed_operator(step), operand,
                     step.attributes.empty() ? "" : ", " + step.attributes,
                     share_text(time_of(node), run));
}

std::string compute_text(const StepInfo& step) {
  return step.arithmetic ? fmt::format("{} compute", name_of(*step.arithmetic)) : "compute";
}

/// The part of a node's time that a finding's remedy could save.
double avoidable_share(Finding::Kind kind, const NodeProfile& node) {
  if (kind == Finding::Kind::kPadding) return node.step.padding_share;
  if (kind != Finding::Kind::kBelowRoofline) return 1;
  return 1 - node.roofline.value().efficiency * (1 - node.step.padding_share);
}

std::string evidence_text(Finding::Kind kind, const NodeProfile* node, double run) {
  if (kind == Finding::Kind::kPadding) {
    return fmt::format("{}, and {} of its arithmetic is on padding.", node_text(node, run),
                       share_text(node->step.padding_share, 1));
  }
  if (kind != Finding::Kind::kBelowRoofline) return node_text(node, run) + '.';
  const Roofline& roof = node->roofline.value();
  return fmt::format("{}, at {:.3g} GFLOP/s and {:.3g} GB/s: {} of its {} limit.",
                     node_text(node, run), roof.executed_gflops, roof.gbps,
                     share_text(roof.efficiency, 1),
                     roof.bound == Bound::kCompute ? compute_text(node->step) : "memory");
}

/// Completes `finding` from its nodes, and adds it unless too little is at stake.
void add(std::vector<Finding>& findings, Finding finding, Nodes nodes, double run) {
  const Finding::Kind kind = finding.kind;
  const auto saving = [&](const NodeProfile* node) {
    return time_of(node) * avoidable_share(kind, *node);
  };
  std::ranges::stable_sort(nodes, std::greater(), saving);
  double at_stake = 0;
  for (const NodeProfile* node : nodes) {
    at_stake += saving(node);
    finding.nodes.push_back(node->step.name);
  }
  if (!is_worth_saving(at_stake, run)) return;
  finding.at_stake = static_cast<Tick>(at_stake);
  list_first(finding.evidence, nodes,
             [&](const NodeProfile* node) { return evidence_text(kind, node, run); });
  findings.push_back(std::move(finding));
}

bool has_other_floats(const NodeProfile* node) {
  const auto is_other_float = [](const TensorInfo& tensor) {
    return tensor.type == ElementType::kFloat64 || tensor.type == ElementType::kFloat16 ||
           tensor.type == ElementType::kBfloat16;
  };
  return std::ranges::any_of(node->step.inputs, is_other_float) ||
         std::ranges::any_of(node->step.outputs, is_other_float);
}

/// `are_all` tells that the model has no other nodes, so these cannot be moved out of it.
Finding reference_kernel(const std::string& op_type, const Nodes& nodes, bool are_all) {
  return {
      .kind = Finding::Kind::kReferenceKernel,
      .title = op_type + " runs on a reference kernel, a plain loop on one thread",
      .remedy = std::ranges::any_of(nodes, has_other_floats)
                    ? "Fast kernels are for float32 and an operator's common forms. Export the "
                      "model in float32, or express these nodes by other operators."
                    : fmt::format(
                          "No fast kernel covers this operator with these operands and attributes. "
                          "Express these nodes by other operators{}.",
                          are_all ? "" : ", or move them out of the model")};
}

Finding layout_copies(bool are_all) {
  return {
      .kind = Finding::Kind::kLayoutCopies,
      .title = "Tensors are copied only to change their layout",
      .remedy =
          are_all
              ? "The model only reorders its inputs. Have what reads its outputs take them in the "
                "inputs' order."
              : "Each is read in another order than it was written in: after a Transpose, or where "
                "an image leaves the convolutions. Move such nodes to where the tensor is small, "
                "or "
                "out of the model. `pellucid show --plan` gives the layouts."};
}

Finding padding() {
  return {.kind = Finding::Kind::kPadding,
          .title = "Convolutions multiply their padding",
          .remedy =
              "Their windows are wide for their maps. A smaller kernel or dilation there, or "
              "no padding, saves that work, but changes the model and needs training."};
}

/// Worth saying however little time it takes, since the user asked for a GPU.
Finding left_to_cpu(Nodes nodes, const Nodes& transfers, double run) {
  std::ranges::stable_sort(nodes, std::greater(), time_of);
  Finding finding{
      .kind = Finding::Kind::kLeftToCpu,
      .title = nodes.size() == 1
                   ? "A node runs on the CPU, not on the GPU"
                   : fmt::format("{} nodes run on the CPU, not on the GPU", nodes.size()),
      .remedy =
          "The GPU has no kernel for these operators with these types or attributes, and waits "
          "for each. Export the model in float32, express the nodes by other operators, or move "
          "them out of the model. `pellucid show --plan --device cuda` gives each step's place."};
  double computing = 0;
  for (const NodeProfile* node : nodes) {
    computing += time_of(node);
    finding.nodes.push_back(node->step.name);
  }
  double copying = 0;
  for (const NodeProfile* transfer : transfers) copying += time_of(transfer);
  finding.at_stake = static_cast<Tick>(computing + copying);
  list_first(finding.evidence, nodes,
             [&](const NodeProfile* node) { return node_text(node, run) + '.'; });
  finding.evidence.push_back(
      fmt::format("Copies between the two memories take {} of the run, in {} steps with those of "
                  "the inputs and outputs.",
                  share_text(copying, run), transfers.size()));
  return finding;
}

/// Whether a side of its weights leaves over a quarter of its vectors empty.
bool has_awkward_width(const NodeProfile* node) {
  constexpr int64_t kLanes = 16;
  const StepInfo& step = node->step;
  if (step.inputs.size() < 2 || step.inputs[1].shape.size() < 2) return false;
  const Shape& weights = step.inputs[1].shape;
  const bool convolves = step.op_type == "Conv" || step.op_type == "ConvTranspose";
  if (!convolves && step.op_type != "MatMul" && step.op_type != "Gemm") return false;
  // A depthwise filter has one channel, and its vectors run over the groups.
  const auto sides =
      convolves ? std::span(weights).first(weights[1] == 1 ? 1 : 2) : std::span(weights).last(2);
  return std::ranges::any_of(sides,
                             [&](int64_t side) { return 4 * side < 3 * round_up(side, kLanes); });
}

Finding below_roofline(const std::string& kernel, const Nodes& nodes) {
  return {.kind = Finding::Kind::kBelowRoofline,
          .title = fmt::format("Nodes on the {} kernel are far below their roofline", kernel),
          .remedy = std::ranges::all_of(nodes, has_awkward_width)
                        ? "Their weights have so few channels or columns that vectors stay part "
                          "empty. Try multiples of 16."
                        : "No setting changes that: the kernel is weak at these shapes, or does "
                          "work that a roofline does not count. Give these nodes smaller tensors, "
                          "if the model allows it."};
}

bool is_far_below_roof(const NodeProfile& node) {
  // Fixed costs rule a short step, whatever its kernel.
  return node.roofline && node.roofline->efficiency < kFarBelowRoof &&
         node.times.median >= kLeastNanoseconds && node.step.kind != StepKind::kSubgraph;
}

}  // namespace

std::string_view name_of(Finding::Kind kind) {
  static constexpr std::array<std::string_view, 9> kNames = {
      "not_finite",     "subnormals", "reference_kernel", "layout_copies", "missed_fusion",
      "below_roofline", "threads",    "left_to_cpu",      "padding"};
  return kNames.at(static_cast<size_t>(kind));
}

bool is_worth_saving(double time, double run) {
  return time >= kLeastNanoseconds && time >= kLeastShare * run;
}

void rank_findings(std::vector<Finding>& findings) {
  std::ranges::stable_sort(findings, std::greater(), [](const Finding& finding) {
    return std::pair(finding.kind == Finding::Kind::kNotFinite, finding.at_stake);
  });
}

std::vector<Finding> profile_findings(const Profile& profile) {
  std::map<std::string, Nodes> reference_by_operator;
  std::map<std::pair<std::string, bool>, Nodes> slow_by_kernel;
  size_t computing = 0;
  Nodes padded;
  Nodes copies;
  Nodes on_cpu;
  Nodes transfers;
  const bool uses_device =
      profile.uses_device() || (profile.setup && !profile.setup->device.empty());
  for (const NodeProfile& node : profile.nodes) {
    if (node.step.kind == StepKind::kLayoutCopy) {
      copies.push_back(&node);
    } else if (node.step.kind == StepKind::kTransfer) {
      transfers.push_back(&node);
    } else if (uses_device && computes_on_cpu(node.step)) {
      on_cpu.push_back(&node);
    } else if (node.step.kind == StepKind::kReference) {
      reference_by_operator[node.step.op_type].push_back(&node);
    } else if (is_far_below_roof(node)) {
      slow_by_kernel[{node.step.kernel, has_awkward_width(&node)}].push_back(&node);
    } else if (node.step.padding_share >= kMuchPadding) {
      padded.push_back(&node);
    }
    computing += computes(node.step.kind) ? 1 : 0;
  }

  const double run = profile.runs.median;
  std::vector<Finding> findings;
  for (const auto& [op_type, nodes] : reference_by_operator) {
    add(findings, reference_kernel(op_type, nodes, nodes.size() == computing), nodes, run);
  }
  add(findings, layout_copies(computing == 0), copies, run);
  add(findings, padding(), padded, run);
  if (!on_cpu.empty()) findings.push_back(left_to_cpu(on_cpu, transfers, run));
  for (const auto& [kernel, nodes] : slow_by_kernel) {
    add(findings, below_roofline(kernel.first, nodes), nodes, run);
  }
  rank_findings(findings);
  return findings;
}

}  // namespace pellucid
