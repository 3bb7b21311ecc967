#pragma once

#include <memory>

#include "c_api/table/table.h"
#include "session/engine.h"

namespace pellucid::c_api {

struct OrtSession {
  /// An asynchronous run shares it.
  std::shared_ptr<Engine> engine;
};

void define_sessions(Table& table);
void define_metadata(Table& table);
void define_runs(Table& table);
void define_bindings(Table& table);

}  // namespace pellucid::c_api
