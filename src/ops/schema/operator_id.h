#pragma once

#include <algorithm>
#include <string_view>

#include "graph/node.h"

namespace pellucid {

/// What the registry and the back ends' tables are keyed by.
struct OperatorId {
  /// An operator of the default ONNX domain.
  constexpr OperatorId(const char* standard) : name(standard) {}
  constexpr OperatorId(std::string_view in_domain, std::string_view called)
      : name(called), domain(in_domain) {}
  /// Valid while the node is.
  explicit OperatorId(const Node& node) : name(node.op_type), domain(node.domain) {}

  bool operator==(const OperatorId&) const = default;

  std::string_view name;
  std::string_view domain;
};

/// The row of `table` whose member `op` names the node's operator. Null without one.
template <typename Table>
const typename Table::value_type* find_row(const Table& table, const Node& node) {
  const auto found = std::ranges::find(table, OperatorId(node), &Table::value_type::op);
  return found == table.end() ? nullptr : &*found;
}

}  // namespace pellucid
