#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace pellucid {

struct OpsetImport {
  std::string domain;
  int version = 0;
};

/// A model-local function. Its body's inputs and outputs are the formal parameters.
struct Function {
  std::string name;
  std::string domain;
  std::string overload;
  std::vector<std::string> required_attributes;
  Attributes default_attributes;
  std::vector<OpsetImport> opsets;
  Graph body;
};

struct Model {
  int64_t ir_version = 0;
  std::vector<OpsetImport> opsets;
  Graph graph;
  std::vector<Function> functions;

  std::string producer_name;
  std::string producer_version;
  std::string domain;
  std::optional<int64_t> version;
  std::string doc;
  Metadata metadata;

  /// The files that its external data was read from.
  std::vector<std::string> data_files;
};

}  // namespace pellucid
