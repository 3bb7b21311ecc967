#include "ops/schema/traits.h"

#include "ops/schema/fused.h"
#include "ops/schema/registry.h"

namespace pellucid {

bool has_trait(const Node& node, Trait traits) {
  if (node.is_fused()) return overlap(fused::traits_of(node.op_type), traits);
  const Operator* op = node.custom ? find_operator(node) : find_definition(OperatorId(node));
  return op != nullptr && overlap(op->traits, traits);
}

bool never_rounds(const Node& node) {
  const Operator* op = find_operator(node);
  return op != nullptr && !node.custom &&
         (op->flops == nullptr || overlap(op->traits, Trait::kExact));
}

}  // namespace pellucid
