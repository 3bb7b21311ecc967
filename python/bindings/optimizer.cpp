#include "bindings/optimizer.h"

#include "bindings/errors.h"
#include "passes/passes.h"

namespace pellucid::python {
namespace {

namespace nb = nanobind;

nb::tuple describe(const PassReport& pass) {
  const nb::dict changes;
  for (const auto& [op_type, change] : pass.node_changes) changes[to_text(op_type)] = change;
  nb::list misses;
  for (const NearMiss& miss : pass.near_misses) {
    misses.append(nb::make_tuple(to_text(miss.node), to_text(miss.op_type), to_text(miss.reason)));
  }
  return nb::make_tuple(to_text(pass.name), pass.rewrites, changes, misses);
}

}  // namespace

nb::tuple to_tuple(const Optimization& optimization) {
  const auto& [before, after, passes, data_path, flushed] = optimization;
  nb::list reports;
  for (const PassReport& pass : passes) reports.append(describe(pass));
  return nb::make_tuple(before.nodes, after.nodes, reports,
                        nb::bytes(data_path.data(), data_path.size()));
}

nb::list pass_names() {
  nb::list names;
  for (const Pass& pass : all_passes()) names.append(to_text(pass.name));
  return names;
}

}  // namespace pellucid::python
