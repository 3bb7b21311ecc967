#include "tools/generate/decoder.h"

#include <algorithm>
#include <array>
#include <map>
#include <string_view>
#include <utility>

#include "core/fail.h"
#include "graph/model.h"
#include "session/engine.h"
#include "tools/render/names.h"
#include "tools/run/head_sizes.h"

namespace pellucid {
namespace {

constexpr size_t kPastKeyInput = 3;
constexpr size_t kPastValueInput = 4;

const ValueInfo* find_named(const std::vector<ValueInfo>& values, std::string_view name) {
  const auto found = std::ranges::find(values, name, &ValueInfo::name);
  return found == values.end() ? nullptr : &*found;
}

/// "past_key_values.0.key" has "present.0.key", and "past_conv.0" has "present_conv.0".
const ValueInfo* present_of(const std::string& past, const std::vector<ValueInfo>& outputs) {
  for (const std::string_view prefix : {"past_key_values", "past"}) {
    if (!past.starts_with(prefix)) continue;
    if (const auto* output = find_named(outputs, "present" + past.substr(prefix.size()))) {
      return output;
    }
  }
  return nullptr;
}

bool is_group_query_attention(const Node& node) { return node.op_type == "GroupQueryAttention"; }

/// Whether the node takes the past's length for a capacity, and writes the present over it.
bool appends_in_place(const Node& node, const CacheInput& cache) {
  const auto joins = [&](size_t input, size_t output) {
    return node.has_input(input) && node.inputs[input] == cache.past && node.has_output(output) &&
           node.outputs[output] == cache.present;
  };
  if (node.is("TensorScatter")) return joins(0, 0);
  return is_group_query_attention(node) && (joins(kPastKeyInput, 1) || joins(kPastValueInput, 2));
}

void choose_shape(const std::vector<Dimension>& declared, CacheInput& cache) {
  for (const Dimension& dimension : declared) {
    const size_t axis = cache.shape.size();
    if (dimension.size) {
      cache.shape.push_back(*dimension.size);
    } else if (axis == 0 || mentions(lower_case(dimension.name), {"batch"})) {
      cache.shape.push_back(1);
    } else if (!cache.length_axis) {
      cache.shape.push_back(0);
      cache.length_axis = axis;
    } else {
      fail(ErrorKind::kInvalidArgument,
           "the cache '{}' leaves both axis {} and axis {} free, so its size is unknown",
           cache.past, *cache.length_axis, axis);
    }
  }
}

/// Works out the shapes of caches, from their declarations and from the nodes that append to them.
class CacheShapes {
 public:
  explicit CacheShapes(const Graph& graph) : graph_(graph), head_sizes_(free_head_sizes(graph)) {}

  CacheInput cache_of(const ValueInfo& past, const ValueInfo& present) {
    if (!past.shape) {
      fail(ErrorKind::kInvalidArgument, "the cache '{}' declares no shape", past.name);
    }
    CacheInput cache{.past = past.name, .present = present.name, .type = past.type};
    const auto appender = std::ranges::find_if(
        graph_.nodes, [&](const Node& node) { return appends_in_place(node, cache); });
    const bool is_shared = appender != graph_.nodes.end() && past.shape->size() > 2;

    std::vector<Dimension> declared = *past.shape;
    if (head_sizes_.contains(past.name)) declared.back().size = head_sizes_.at(past.name);
    choose_shape(declared, cache);
    if (is_shared) {
      cache.kind = CacheInput::Kind::kShared;
      if (!cache.length_axis) cache.length_axis = cache.shape.size() - 2;
    } else if (mentions(past.name, {"encoder"})) {
      cache.kind = CacheInput::Kind::kEncoder;
    }
    return cache;
  }

 private:
  const Graph& graph_;
  std::map<std::string, int64_t> head_sizes_;
};

ValueInfo find_tokens(const std::vector<ValueInfo>& inputs) {
  for (const std::string_view name : {"decoder_input_ids", "input_ids", "inputs_embeds"}) {
    if (const ValueInfo* input = find_named(inputs, name)) return *input;
  }
  fail(ErrorKind::kInvalidArgument,
       "cannot generate: the model has no input 'input_ids', 'decoder_input_ids' or "
       "'inputs_embeds'");
}

std::optional<CountingInput::Kind> counting_kind(std::string_view name, bool has_encoder) {
  using enum CountingInput::Kind;
  static constexpr std::array<std::pair<std::string_view, CountingInput::Kind>, 10> kKinds = {{
      {"attention_mask", kMask},
      {"position_ids", kPositions},
      {"cache_position", kPositions},
      {"write_indices", kPastLength},
      {"nonpad_kv_seqlen", kTotalLength},
      {"total_sequence_length", kTotalLength},
      {"seqlens_k", kLastPosition},
      {"use_cache_branch", kHasPast},
      {"num_logits_to_keep", kLogitsToKeep},
      {"logits_to_keep", kLogitsToKeep},
  }};
  // In a file that holds the encoder too, the plain name is the encoder's.
  if (has_encoder && name == "attention_mask") return std::nullopt;
  if (name.starts_with("decoder_")) name.remove_prefix(std::string_view("decoder_").size());
  for (const auto& [known, kind] : kKinds) {
    if (name == known) return kind;
  }
  return std::nullopt;
}

}  // namespace

bool Decoder::shares_cache() const {
  return std::ranges::count(caches, CacheInput::Kind::kShared, &CacheInput::kind) > 0;
}

Decoder find_decoder(const Engine& engine) {
  Decoder decoder;
  CacheShapes shapes(engine.source_structure().graph);
  for (const ValueInfo& input : engine.inputs()) {
    if (const ValueInfo* present = present_of(input.name, engine.outputs())) {
      decoder.caches.push_back(shapes.cache_of(input, *present));
    }
  }
  if (decoder.caches.empty()) {
    fail(ErrorKind::kInvalidArgument,
         "cannot generate: the model has no cache, such as an input 'past_key_values.0.key' with "
         "an output 'present.0.key'");
  }
  decoder.tokens = find_tokens(engine.inputs());
  if (find_named(engine.outputs(), "logits") == nullptr) {
    fail(ErrorKind::kInvalidArgument, "cannot generate: the model has no output 'logits'");
  }
  for (const ValueInfo& input : engine.inputs()) {
    if (const auto kind = counting_kind(input.name, decoder.tokens.name == "decoder_input_ids")) {
      decoder.counting.push_back({input, *kind});
    }
  }
  return decoder;
}

}  // namespace pellucid
