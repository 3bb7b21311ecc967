#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

#include "profile/arithmetic.h"

namespace pellucid {

class Backend;
namespace kernels {
struct Kernels;
}

/// The instruction set in use: the one that PELLUCID_ISA names, else the best that this processor
/// has. Throws kInvalidArgument when the named one is unknown or the processor lacks it.
std::string_view cpu_instruction_set();

/// A back end for that instruction set, or for the given kernels.
std::shared_ptr<const Backend> make_cpu_backend();
std::shared_ptr<const Backend> make_cpu_backend(const kernels::Kernels& kernels);

/// The rate that `threads` threads reach on registers alone, where a multiply-add of any type
/// counts as two. Takes a tenth of a second.
double measure_peak_gflops(int threads, Arithmetic arithmetic);

/// The GB/s at which `threads` threads together read `bytes` again and again, each its own part.
/// The size decides which cache, if any, is measured. Takes at least a twentieth of a second.
double measure_read_bandwidth(int threads, size_t bytes);

}  // namespace pellucid
