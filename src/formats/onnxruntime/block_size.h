#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace pellucid::dialects {

/// The number of channels in a block of the NCHWc layout: 8 or 16, by the processor that saved the
/// file, which does not record it. Some clues turn up only while a graph is translated, so a
/// translation assumes a size, and is repeated if the clues then show the other.
class BlockSize {
 public:
  /// `given` is the user's choice, or 0.
  explicit BlockSize(int given);

  /// The size that is assumed. The caller's result depends on it.
  int64_t assumed();

  /// Notes which sizes fit something in the file: "a filter with 24 channels".
  /// Throws when that leaves no size, or rules out the user's.
  void note(bool fits_8, bool fits_16, std::string_view clue);

  /// After a translation: whether it stands. If not, the next one assumes the right size.
  /// Throws when the size matters and nothing tells it.
  bool confirm();

 private:
  int given_;
  int assumed_;
  /// By the clues; 0 while none has told.
  int revealed_ = 0;
  std::string clue_;
  bool matters_ = false;
};

}  // namespace pellucid::dialects
