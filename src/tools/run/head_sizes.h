#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace pellucid {

struct Graph;

/// For each input that is a cache of GroupQueryAttention and has a free last dimension, as those of
/// onnxruntime-genai's builder do: the size that it must have, where the graph tells. The large
/// initializers may be placeholders.
std::map<std::string, int64_t> free_head_sizes(const Graph& graph);

}  // namespace pellucid
