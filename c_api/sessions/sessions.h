#pragma once

#include <memory>
#include <vector>

#include "c_api/table/table.h"
#include "session/engine.h"
#include "session/io_binding.h"

namespace pellucid::c_api {

struct OrtSession {
  /// An asynchronous run shares it.
  std::shared_ptr<Engine> engine;
};

struct OrtIoBinding : IoBinding {
  explicit OrtIoBinding(const Engine& engine) : IoBinding(engine), declared(engine.outputs()) {}

  std::vector<ValueInfo> declared;
};

void define_sessions(Table& table);
void define_metadata(Table& table);
void define_runs(Table& table);
void define_bindings(Table& table);

}  // namespace pellucid::c_api
