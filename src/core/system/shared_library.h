#pragma once

#include <string>

namespace pellucid::system {

/// The real path of the program or shared library that this code is linked into.
std::string own_binary();

/// Loads a shared library for good, and finds a symbol in it. Throws kIo with the loader's reason.
const void* load_symbol(const std::string& path, const std::string& name);

}  // namespace pellucid::system
