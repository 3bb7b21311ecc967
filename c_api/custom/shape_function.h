#pragma once

#include <vector>

#include "c_api/custom/custom_op.h"
#include "c_api/table/table.h"
#include "c_api/values/types.h"
#include "ops/schema/operator.h"

namespace pellucid::c_api {

OrtTypeInfo type_info_of(const Fact* fact);

/// The types and ranks that the operator's own function gives the node's outputs, if it has one.
std::vector<Fact> inferred_by(const OrtCustomOp& op, const Node& node, Inputs<Fact> inputs);

void define_shape_functions(Table& table);

}  // namespace pellucid::c_api
