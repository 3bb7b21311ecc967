#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "session/io_binding.h"
#include "tools/generate/decoder.h"
#include "tools/run/setup.h"

namespace pellucid {

/// A run on `prompt` tokens, which gives the first new token, and then `steps` runs on one each.
struct GenerationLength {
  int prompt = 0;
  int steps = 0;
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
};

LoadedDecoder load_decoder(const ModelRequest& request, GenerationLength length);

/// The loop of greedy decoding. It does not stop at an end-of-text token.
class Generation {
 public:
  /// `model` must outlive it.
  explicit Generation(const LoadedDecoder& model);

  // Each returns the time of the run, without that of choosing the token.
  /// Starts over from an empty cache.
  Tick run_prompt();
  Tick run_step();

  /// One for each run since the prompt's, that included.
  const std::vector<int64_t>& tokens() const { return tokens_; }
  /// Of the part that is filled.
  size_t cache_bytes() const;
  /// The inputs of the last run.
  const Feeds& feeds() const { return feeds_; }

 private:
  void feed(const std::string& name, const Tensor& tensor);
  Tick run(const Tensor& tokens, int64_t count);
  Tensor next_token() const;

  const LoadedDecoder& model_;
  IoBinding binding_;
  Tensor prompt_;
  Feeds feeds_;
  /// What each of the decoder's caches now holds.
  std::vector<Tensor> caches_;
  int64_t length_ = 0;
  std::vector<int64_t> tokens_;
};

}  // namespace pellucid
