#include "tools/show/plan_report.h"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "core/tensor/shape.h"
#include "profile/step_kinds.h"
#include "tools/render/precision_name.h"
#include "tools/render/quantities.h"
#include "tools/render/value_text.h"
#include "tools/run/setup_report.h"

namespace pellucid {
namespace {

std::string layout_text(const DescribedValue& value) {
  if (!value.layout) return "constant";
  const Layout& layout = *value.layout;
  if (layout.size() == 0 || layout.is_row_major()) return "row-major";
  if (layout.rank() > 2 && layout.is_dense(channels_last(layout.rank()))) return "channels last";
  return "strides " + to_string(layout.strides);
}

std::string type_text(const DescribedValue& value) {
  return std::string(name_of(value.type)) + to_string(value.shape);
}

std::string operators_text(const DescribedStep& step) {
  if (is_copy(step.info.kind)) return step.info.op_type;
  const Node& node = *step.node;
  constexpr size_t kMostListed = 4;
  if (!node.is_fused() || node.body.size() > kMostListed) return node.op_type;
  return joined(node.body, "+", [](const Node& part) { return part.op_type; });
}

std::string sources_text(const DescribedStep& step) {
  if (step.info.kind == StepKind::kTransfer) return "of " + step.inputs.front();
  if (is_copy(step.info.kind)) return step.node == nullptr ? "" : "for " + step.node->origin.name;
  return joined(step.info.source_nodes, ", ", [](const std::string& name) { return name; });
}

}  // namespace

std::string plan_text(const PlanResult& result, Palette palette) {
  const PlanDescription& plan = result.plan;
  const bool has_device = !result.model.setup.device.empty();
  Table steps({{"step", Align::kRight, Emphasis::kFaint},
               {has_device ? "on" : ""},
               {"operator"},
               {"kernel", Align::kLeft, Emphasis::kAccent},
               {"precision"},
               {"output"},
               {"layout"},
               {"source nodes"}});
  int64_t count = 0;
  int64_t planned = 0;
  int64_t copies = 0;
  int64_t transfers = 0;
  int64_t left_to_cpu = 0;
  double flops = 0;
  for (const DescribedStep& step : plan.steps) {
    if (step.info.kind == StepKind::kPlanned) {
      ++planned;
      continue;
    }
    copies += step.info.kind == StepKind::kLayoutCopy ? 1 : 0;
    transfers += step.info.kind == StepKind::kTransfer ? 1 : 0;
    left_to_cpu += computes_on_cpu(step.info) ? 1 : 0;
    const char* place = step.info.provider == kCpuProvider ? "cpu" : "cuda";
    flops += static_cast<double>(step.info.flops);
    std::vector<std::string> cells = {std::to_string(++count),
                                      has_device ? place : "",
                                      operators_text(step),
                                      step.info.kernel,
                                      std::string(precision_name(step.info)),
                                      "",
                                      "",
                                      sources_text(step)};
    // Further outputs get rows of their own.
    for (const DescribedValue& output : step.outputs) {
      cells.resize(std::max<size_t>(cells.size(), 7));
      cells[5] = type_text(output);
      cells[6] = layout_text(output);
      steps.add_row(std::exchange(cells, {}));
    }
    if (!cells.empty()) steps.add_row(std::move(cells));
  }

  Table totals({{.emphasis = Emphasis::kFaint}, {}});
  totals.add_row({"steps", fmt::format("{}, of which {} only to change a layout",
                                       grouped_text(count), grouped_text(copies))});
  if (planned > 0) totals.add_row({"planned", counted(planned, "node") + " done while planning"});
  totals.add_row({"arithmetic", scaled_text(flops, "FLOP")});
  totals.add_row({"arena", scaled_text(static_cast<double>(plan.arena_bytes), "B")});
  if (has_device) {
    totals.add_row(
        {"device arena", scaled_text(static_cast<double>(plan.device_arena_bytes), "B")});
    totals.add_row({"transfers", grouped_text(transfers)});
    totals.add_row({"left to the CPU", counted(left_to_cpu, "step")});
  }
  if (plan.breaks_at != nullptr) {
    totals.add_row({"graph break", "at " + plan.breaks_at->label() +
                                       ": what follows is planned once its results are known"});
  }
  return setup_table(result.model.setup).render(palette) + '\n' + steps.render(palette) + '\n' +
         totals.render(palette);
}

}  // namespace pellucid
