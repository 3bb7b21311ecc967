#pragma once

#include <memory>
#include <string_view>

namespace pellucid {

class Backend;

/// The instruction set in use: the one that PELLUCID_ISA names, else the best that this processor
/// has. Throws kInvalidArgument when the named one is unknown or the processor lacks it.
std::string_view cpu_instruction_set();

std::shared_ptr<const Backend> make_cpu_backend();

}  // namespace pellucid
