#include "tools/generate/loaded_decoder.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "core/tensor/shape.h"

namespace pellucid {
namespace {

Shape prompt_shape(const Decoder& decoder, int64_t length) {
  if (!decoder.takes_embeddings()) return {1, length};
  const auto& declared = decoder.tokens.shape;
  if (!declared || declared->empty() || !declared->back().size) {
    fail(ErrorKind::kInvalidArgument, "'{}' does not declare its width", decoder.tokens.name);
  }
  return {1, length, *declared->back().size};
}

void check_capacity(const Decoder& decoder, GenerationLength length) {
  for (const CacheInput& cache : decoder.caches) {
    if (cache.kind != CacheInput::Kind::kShared) continue;
    const int64_t capacity = cache.shape[*cache.length_axis];
    if (capacity > 0 && capacity < length.total()) {
      fail(ErrorKind::kInvalidArgument, "the cache '{}' has room for {} tokens, not for {} and {}",
           cache.past, capacity, length.prompt, length.steps);
    }
  }
}

}  // namespace

const Tensor& LoadedDecoder::prompt() const {
  return std::ranges::find(setup.inputs, decoder.tokens.name, &PreparedInput::name)->tensor;
}

std::optional<GenerationLength> generation_length(std::optional<int> prompt,
                                                  std::optional<int> steps) {
  if (!prompt && !steps) return std::nullopt;
  if (!prompt || !steps) {
    fail(ErrorKind::kInvalidArgument,
         "give both --prompt and --generate: the tokens of the prompt, and the steps after it");
  }
  if (*prompt < 1 || *steps < 1) {
    fail(ErrorKind::kInvalidArgument, "cannot generate {} tokens after a prompt of {}", *steps,
         *prompt);
  }
  return GenerationLength{*prompt, *steps};
}

LoadedDecoder load_decoder(const ModelRequest& request, GenerationLength length) {
  Decoder decoder;
  LoadedModel loaded = load_model(request, [&](const Engine& engine) {
    try {
      decoder = find_decoder(engine);
      check_capacity(decoder, length);
    } catch (const Error& error) {
      rethrow_in(request.path, error);
    }
    InputRules rules{.shapes = {{decoder.tokens.name, prompt_shape(decoder, length.prompt)}}};
    for (const CacheInput& cache : decoder.caches) rules.fed_by_loop.insert(cache.past);
    for (const CountingInput& input : decoder.counting) rules.fed_by_loop.insert(input.info.name);
    return rules;
  });
  LoadedDecoder model{std::move(loaded.engine), std::move(loaded.setup), std::move(decoder),
                      length};
  const Shape expected = prompt_shape(model.decoder, length.prompt);
  if (const Shape& given = model.prompt().shape(); given != expected) {
    fail(ErrorKind::kInvalidArgument, "a prompt of {} tokens has the shape {}, but '{}' has {}",
         length.prompt, to_string(expected), model.decoder.tokens.name, to_string(given));
  }
  return model;
}

}  // namespace pellucid
