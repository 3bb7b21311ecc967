#pragma once

#include <string_view>

#include "profile/run_record.h"

namespace pellucid {

/// What reports call the step's arithmetic; "" if it has none.
inline std::string_view precision_name(const StepInfo& step) {
  return step.arithmetic ? name_of(*step.arithmetic) : "";
}

}  // namespace pellucid
