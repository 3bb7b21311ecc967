#pragma once

#include <span>
#include <string_view>

#include "ops/schema/operator.h"

namespace pellucid {

struct Family {
  /// Its row in the manual's table, which several may share.
  std::string_view heading;
  std::span<const Operator> (*operators)() = nullptr;
};

/// What the registry gathers, in the manual's order.
std::span<const Family> all_families();

}  // namespace pellucid
