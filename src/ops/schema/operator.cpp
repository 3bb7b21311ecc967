#include "ops/schema/operator.h"

namespace pellucid {

Operator Operator::revised_in(std::initializer_list<int> opsets) const {
  Operator result = *this;
  result.revisions = opsets;
  return result;
}

Operator Operator::with(std::initializer_list<AttributeSchema> more) const {
  Operator result = *this;
  result.attributes.insert(result.attributes.end(), more);
  return result;
}

Operator Operator::with(Trait more) const {
  Operator result = *this;
  result.traits = traits | more;
  return result;
}

}  // namespace pellucid
