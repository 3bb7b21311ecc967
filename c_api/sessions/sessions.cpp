#include "c_api/sessions/sessions.h"

#include <algorithm>
#include <cstdint>
#include <string>

#include "c_api/custom/domains.h"
#include "c_api/sessions/options.h"
#include "c_api/values/memory.h"
#include "c_api/values/types.h"
#include "core/fail.h"
#include "graph/model.h"

namespace pellucid::c_api {
namespace {

/// `model` is the path again, or else the bytes.
template <typename Source>
OrtSession load(const OrtEnv& env, const Source& model, const std::string& path,
                const OrtSessionOptions* given) {
  const OrtSessionOptions settings = given == nullptr ? OrtSessionOptions{} : *given;
  const Environment environment = settings_of(env);
  const SessionOptions options = settings.resolved(environment, path);
  return {std::make_shared<Engine>(model, options,
                                   additions_of(settings, environment, options.threads))};
}

OrtSession load_file(const OrtEnv& env, const std::string& path, const OrtSessionOptions* options) {
  return load(env, path, path, options);
}

OrtSession load_bytes(const OrtEnv& env, const std::byte* bytes, size_t size,
                      const OrtSessionOptions* options) {
  return load(env, array_of(bytes, size), "", options);
}

using ValueList = const std::vector<ValueInfo>& (Engine::*)() const;

const ValueInfo& value_at(const OrtSession& session, ValueList list, size_t index) {
  const std::vector<ValueInfo>& values = (*session.engine.*list)();
  if (index >= values.size()) {
    throw Failure(fmt::format("the index is {}, but there are only {}", index, values.size()));
  }
  return values[index];
}

OrtTypeInfo type_of(const Engine& engine, const ValueInfo& value) {
  OrtTypeInfo info = OrtTypeInfo::of(value);
  const Graph& graph = engine.source_structure().graph;
  for (const auto* declarations : {&graph.inputs, &graph.outputs}) {
    const auto found = std::ranges::find(*declarations, value.name, &Declaration::name);
    if (found != declarations->end()) info.denotation = found->type.denotation;
  }
  return info;
}

template <ValueList kList>
void define_list(Table& table, std::string_view count, std::string_view name,
                 std::string_view type) {
  table.define(count, [](const OrtSession& session, size_t& out) {
    out = (*session.engine.*kList)().size();
  });
  table.define(name,
               [](const OrtSession& session, size_t index, OrtAllocator& allocator, char*& out) {
                 out = copy_text(value_at(session, kList, index).name, allocator);
               });
  table.define(type, [](const OrtSession& session, size_t index, Created<OrtTypeInfo> out) {
    out.emplace(type_of(*session.engine, value_at(session, kList, index)));
  });
}

template <ValueList kList>
void define_memory_of(Table& table, std::string_view name) {
  table.define(name, [](const OrtSession& session, const OrtMemoryInfo** out, size_t count) {
    require_buffer(count, (*session.engine.*kList)().size());
    std::ranges::fill(array_of(out, count), host_allocator().info(&host_allocator()));
  });
}

void define_loading(Table& table) {
  table.define("CreateSession", [](const OrtEnv& env, std::string_view path,
                                   const OrtSessionOptions* options, Created<OrtSession> out) {
    out.emplace(load_file(env, std::string(path), options));
  });
  table.define("CreateSessionWithPrepackedWeightsContainer",
               [](const OrtEnv& env, std::string_view path, const OrtSessionOptions* options,
                  void* /*container*/, Created<OrtSession> out) {
                 out.emplace(load_file(env, std::string(path), options));
               });
  table.define(
      "CreateSessionFromArray",
      [](const OrtEnv& env, const std::byte* bytes, size_t size, const OrtSessionOptions* options,
         Created<OrtSession> out) { out.emplace(load_bytes(env, bytes, size, options)); });
  table.define("CreateSessionFromArrayWithPrepackedWeightsContainer",
               [](const OrtEnv& env, const std::byte* bytes, size_t size,
                  const OrtSessionOptions* options, void* /*container*/,
                  Created<OrtSession> out) { out.emplace(load_bytes(env, bytes, size, options)); });
  table.define_release<OrtSession>("ReleaseSession");
}

}  // namespace

void define_sessions(Table& table) {
  define_loading(table);
  define_list<&Engine::inputs>(table, "SessionGetInputCount", "SessionGetInputName",
                               "SessionGetInputTypeInfo");
  define_list<&Engine::outputs>(table, "SessionGetOutputCount", "SessionGetOutputName",
                                "SessionGetOutputTypeInfo");
  define_list<&Engine::optional_inputs>(table, "SessionGetOverridableInitializerCount",
                                        "SessionGetOverridableInitializerName",
                                        "SessionGetOverridableInitializerTypeInfo");
  define_memory_of<&Engine::inputs>(table, "SessionGetMemoryInfoForInputs");
  define_memory_of<&Engine::outputs>(table, "SessionGetMemoryInfoForOutputs");
  table.define("SessionEndProfiling",
               [](const OrtSession& session, OrtAllocator& allocator, char*& out) {
                 out = copy_text(session.engine->end_profiling(), allocator);
               });
  table.define("SessionGetProfilingStartTimeNs", [](const OrtSession& session, int64_t& out) {
    out = session.engine->profiling_start_time();
  });
  table.ignore({"SetEpDynamicOptions"});
}

}  // namespace pellucid::c_api
