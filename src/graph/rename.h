#pragma once

#include <functional>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "graph/graph.h"

namespace pellucid {

/// Gives a value's new name, or null to keep the old one. It is never asked about "".
using NewName = std::function<const std::string*(const std::string&)>;

using Renaming = std::unordered_map<std::string, std::string>;

/// Looks names up in `renaming`, which must outlive the result.
NewName names_from(const Renaming& renaming);

/// Renames what `node` reads from outside: its inputs, its subgraphs' captures and its fused
/// body's reads. A subgraph's own value that would hide a new name is renamed out of the way.
void rename_reads(Node& node, const NewName& new_name);

/// Renames values wherever `graph` defines, declares or reads them.
void rename_values(Graph& graph, const NewName& new_name);

/// Renames each subgraph's values that share a name with a value of a graph around it.
void rename_shadowing_values(Graph& graph);

/// A source of value names that nothing else uses.
class FreshNames {
 public:
  void avoid(const std::string& name) { taken_.insert(name); }
  /// Avoids every name that `graph` and its subgraphs define or read.
  void avoid(const Graph& graph);

  /// `stem`, with a number added if it is taken.
  std::string make(const std::string& stem);

 private:
  std::unordered_set<std::string> taken_;
  size_t next_number_ = 1;
};

}  // namespace pellucid
