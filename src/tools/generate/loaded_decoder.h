#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "tools/generate/decoder.h"
#include "tools/run/setup.h"

namespace pellucid {

/// A run on `prompt` tokens, which gives the first new token, and then `steps` runs on one each.
struct GenerationLength {
  int prompt = 0;
  int steps = 0;

  int64_t total() const { return int64_t{prompt} + steps; }
};

/// From `--prompt` and `--generate`. None if neither is given; throws if only one is.
std::optional<GenerationLength> generation_length(std::optional<int> prompt,
                                                  std::optional<int> steps);

struct LoadedDecoder {
  std::unique_ptr<Engine> engine;
  /// Its inputs are the prompt and those that stay the same from step to step.
  Setup setup;
  Decoder decoder;
  GenerationLength length;

  const Tensor& prompt() const;
};

LoadedDecoder load_decoder(const ModelRequest& request, GenerationLength length);

}  // namespace pellucid
