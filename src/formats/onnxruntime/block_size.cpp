#include "formats/onnxruntime/block_size.h"

#include <utility>

#include "core/fail.h"

namespace pellucid::dialects {

// Channels that fill blocks of 16 fill blocks of 8 too, so that assumption can always be tried.
BlockSize::BlockSize(int given) : given_(given), assumed_(given == 0 ? 8 : given) {
  if (assumed_ != 8 && assumed_ != 16) {
    fail(ErrorKind::kInvalidArgument, "the NCHWc block size is 8 or 16, not {}", given);
  }
}

int64_t BlockSize::assumed() {
  matters_ = true;
  return assumed_;
}

void BlockSize::note(bool fits_8, bool fits_16, std::string_view clue) {
  if (fits_8 && fits_16) return;
  if (!fits_8 && !fits_16) {
    fail(ErrorKind::kInvalidGraph, "{} fits neither NCHWc blocks of 8 nor of 16", clue);
  }
  const int size = fits_8 ? 8 : 16;
  if (given_ != 0 && given_ != size) {
    fail(ErrorKind::kInvalidArgument,
         "the NCHWc block size was given as {}, but {} shows that it is {}", given_, clue, size);
  }
  if (revealed_ != 0 && revealed_ != size) {
    fail(ErrorKind::kInvalidGraph, "{} needs NCHWc blocks of {}, but {} needs blocks of {}", clue,
         size, clue_, revealed_);
  }
  revealed_ = size;
  clue_ = clue;
}

bool BlockSize::confirm() {
  if (given_ != 0 || !matters_) return true;
  if (revealed_ == 0) {
    fail(
        ErrorKind::kInvalidArgument,
        "ONNX Runtime saved this model with its channels in blocks (NCHWc), and the file does not "
        "reveal their size. It is 16 if the saving machine had AVX-512 or was ARM64, and otherwise "
        "8. Give it with --nchwc-block or the session entry pellucid.nchwc_block (in C++, "
        "SessionOptions::nchwc_block)");
  }
  return std::exchange(assumed_, revealed_) == revealed_;
}

}  // namespace pellucid::dialects
