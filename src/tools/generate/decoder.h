#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pellucid/tensor.h"
#include "pellucid/value_info.h"

namespace pellucid {

class Engine;

/// An input that takes, at each step, what an output gave at the step before.
struct CacheInput {
  enum class Kind {
    /// One buffer of the full length is both past and present.
    kShared,
    /// The present is fed back. It grows, unless it is a recurrent layer's state.
    kFedBack,
    /// The prompt's run computes it from the encoder's output, and later runs only read it.
    kEncoder,
  };

  std::string past;
  std::string present;
  Kind kind = Kind::kFedBack;
  ElementType type = ElementType::kUndefined;
  /// For a batch of one. A length that the model leaves free is 0.
  Shape shape;
  /// Absent for a state of fixed size.
  std::optional<size_t> length_axis;
};

/// An input whose values follow from the numbers of old and new tokens.
struct CountingInput {
  enum class Kind {
    kMask,
    kPositions,
    kPastLength,
    kTotalLength,
    kLastPosition,
    kHasPast,
    kLogitsToKeep,
  };

  ValueInfo info;
  Kind kind = Kind::kMask;
};

/// What the inputs and outputs of a language model are for, by the names that exporters give them.
struct Decoder {
  /// Token ids, or else their embeddings.
  ValueInfo tokens;
  std::vector<CacheInput> caches;
  std::vector<CountingInput> counting;

  bool takes_embeddings() const { return tokens.name == "inputs_embeds"; }
  bool shares_cache() const;
};

/// Throws kInvalidArgument, saying what is missing, for a model that is no such decoder.
Decoder find_decoder(const Engine& engine);

}  // namespace pellucid
