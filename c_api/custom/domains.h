#pragma once

#include <string>

#include "c_api/sessions/options.h"
#include "c_api/table/table.h"
#include "session/additions.h"

namespace pellucid::c_api {

/// Loads a library for good, and has its RegisterCustomOps add its operators to `options`.
void register_library(OrtSessionOptions& options, const std::string& path);

/// The operators and initializers that `options` brings, for a session of so many threads.
Additions additions_of(const OrtSessionOptions& options, const Environment& environment,
                       int threads);

void define_custom_domains(Table& table);

}  // namespace pellucid::c_api
