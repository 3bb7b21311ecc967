#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <vector>

#include "c_api/sessions/sessions.h"
#include "c_api/values/memory.h"
#include "graph/model.h"

namespace pellucid::c_api {
namespace {

/// A copy, since it may outlive the session.
struct OrtModelMetadata {
  explicit OrtModelMetadata(const Model& model)
      : producer(model.producer_name),
        graph_name(model.graph.name),
        graph_description(model.graph.doc),
        domain(model.domain),
        description(model.doc),
        version(model.version.value_or(std::numeric_limits<int64_t>::max())) {
    for (const auto& [key, value] : model.metadata) entries[key] = value;
  }

  std::string producer;
  std::string graph_name;
  std::string graph_description;
  std::string domain;
  std::string description;
  int64_t version;
  std::map<std::string, std::string, std::less<>> entries;
};

template <std::string OrtModelMetadata::* kField>
void define_field(Table& table, std::string_view name) {
  table.define(name, [](const OrtModelMetadata& metadata, OrtAllocator& allocator, char*& out) {
    out = copy_text(metadata.*kField, allocator);
  });
}

}  // namespace

void define_metadata(Table& table) {
  table.define("SessionGetModelMetadata",
               [](const OrtSession& session, Created<OrtModelMetadata> out) {
                 out.emplace(session.engine->source_structure());
               });
  table.define_release<OrtModelMetadata>("ReleaseModelMetadata");
  define_field<&OrtModelMetadata::producer>(table, "ModelMetadataGetProducerName");
  define_field<&OrtModelMetadata::graph_name>(table, "ModelMetadataGetGraphName");
  define_field<&OrtModelMetadata::graph_description>(table, "ModelMetadataGetGraphDescription");
  define_field<&OrtModelMetadata::domain>(table, "ModelMetadataGetDomain");
  define_field<&OrtModelMetadata::description>(table, "ModelMetadataGetDescription");
  table.define("ModelMetadataGetVersion",
               [](const OrtModelMetadata& metadata, int64_t& out) { out = metadata.version; });
  table.define("ModelMetadataLookupCustomMetadataMap", [](const OrtModelMetadata& metadata,
                                                          OrtAllocator& allocator,
                                                          std::string_view key, char*& out) {
    const auto found = metadata.entries.find(key);
    out = found == metadata.entries.end() ? nullptr : copy_text(found->second, allocator);
  });
  table.define(
      "ModelMetadataGetCustomMetadataMapKeys",
      [](const OrtModelMetadata& metadata, OrtAllocator& allocator, char**& out, int64_t& count) {
        std::vector<std::string> keys;
        keys.reserve(metadata.entries.size());
        for (const auto& [key, value] : metadata.entries) keys.push_back(key);
        out = copy_texts(keys, allocator);
        count = std::ssize(keys);
      });
}

}  // namespace pellucid::c_api
