#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>

#include "formats/onnx/tensors.h"
#include "graph/model.h"

namespace pellucid::onnx {

/// The default domain has two spellings; this gives "" for both.
std::string normal_domain(std::string_view domain);

/// The imported version of each domain. Of two imports of one domain, the later counts.
class OpsetVersions {
 public:
  /// `fallback` answers for the domains that `imports` lacks, and must outlive this object.
  explicit OpsetVersions(const std::vector<OpsetImport>& imports,
                         const OpsetVersions* fallback = nullptr);

  /// Throws kInvalidGraph when the domain is not imported.
  int of(const std::string& domain) const;

 private:
  std::unordered_map<std::string, int> versions_;
  const OpsetVersions* fallback_;
};

/// Reads the graphs, nodes and attributes of a model's main graph or of one function, in the
/// file's order and without checking names.
class GraphReader {
 public:
  /// Only a function's body may refer to attributes.
  enum class Place : uint8_t { kFunctionBody, kElsewhere };

  GraphReader(TensorReader& tensors, const OpsetVersions& opsets, int64_t ir_version, Place place)
      : tensors_(tensors), opsets_(opsets), ir_version_(ir_version), place_(place) {}

  Graph read_graph(std::string_view bytes);

  /// Throws, before they are read, if so many more nodes would pass the limit.
  void expect_nodes(size_t count);

  /// Reads a NodeProto onto the end of `graph`.
  void add_node(std::string_view bytes, Graph& graph);

  /// Reads an AttributeProto into `attributes`. Of two with one name, the later counts.
  void add_attribute(std::string_view bytes, Attributes& attributes);

 private:
  struct AttributeFields;

  AttributeValue read_value(const AttributeFields& fields);

  TensorReader& tensors_;
  const OpsetVersions& opsets_;
  int64_t ir_version_;
  Place place_;
  size_t depth_ = 0;
  size_t nodes_ = 0;
};

}  // namespace pellucid::onnx
