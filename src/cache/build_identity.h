#pragma once

#include <string_view>

namespace pellucid {

/// A hash of the engine's sources and of how they were compiled. cmake/build_identity.cmake writes
/// its definition.
std::string_view build_identity();

}  // namespace pellucid
