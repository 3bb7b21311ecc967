#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "ops/shapes/fact.h"
#include "runtime/plan/buffer.h"
#include "runtime/plan/weak_set.h"

namespace pellucid {

/// All that the planning of a node can learn of a value: not its name, nor which buffers hold it.
struct ValueState : std::enable_shared_from_this<ValueState> {
  struct Form {
    /// Its address has only the offset.
    Operand operand;
    // Of its buffer.
    Buffer::Home home = Buffer::Home::kArena;
    bool on_device = false;
    size_t bytes = 0;
    Weight constant;
  };

  explicit ValueState(Fact described, Weight known = {})
      : fact(std::move(described)), weight(std::move(known)) {}

  /// Has the elements of a large weight only if they were worked out while planning.
  Fact fact;
  /// Set if the value is known while planning.
  Weight weight;
  /// As PlannedValue::forms.
  std::vector<Form> forms;
};

using SharedState = std::shared_ptr<const ValueState>;

/// Gives equal states one address, so that they can be compared by it. Small known values are equal
/// by their elements, and large ones by their identity. Thread-safe.
class ValueStates {
 public:
  SharedState intern(ValueState state);
  SharedState of_known(const Weight& weight);
  /// Only the type and the shape of `example` matter.
  SharedState of_argument(const Tensor& example, bool on_device);

 private:
  WeakSet<ValueState> states_;
};

/// Without the elements of a large weight, which a plan must not keep in memory.
Fact fact_of(const Weight& weight);

}  // namespace pellucid
