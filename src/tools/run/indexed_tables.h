#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace pellucid {

struct Graph;

/// The fewest rows, above 0, among the tables in which `graph` looks up the elements of `input`.
/// It sees the tables of fixed size, and indices that are rearranged but not computed with.
std::optional<int64_t> smallest_table_indexed(const Graph& graph, const std::string& input);

}  // namespace pellucid
