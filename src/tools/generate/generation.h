#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "session/io_binding.h"
#include "tools/generate/loaded_decoder.h"

namespace pellucid {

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
