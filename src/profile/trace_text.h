#pragma once

#include <cstddef>
#include <fstream>
#include <string>
#include <string_view>

namespace pellucid {

/// A window that slides over a text file, and shows it in UTF-8 even if it was saved as UTF-16.
class TraceText {
 public:
  /// Throws kNoSuchFile or kIo, and kInvalidFile for a file that is compressed or in UTF-32.
  TraceText(std::string path, size_t window);

  /// What lies ahead: a window's length or more, except near the end of the file. A null character
  /// follows it. Valid until the next call.
  std::string_view ahead();
  /// Whether ahead() has reached the end of the file.
  bool shows_end() const { return file_.eof(); }
  void skip(size_t bytes) { position_ += bytes; }

 private:
  enum class Encoding { kUtf8, kUtf16Little, kUtf16Big };

  void read_into(std::string& bytes);
  void detect_encoding();
  void decode_utf16();

  std::string path_;
  size_t window_;
  std::ifstream file_;
  Encoding encoding_ = Encoding::kUtf8;
  /// UTF-16 that has been read, but ends within a character.
  std::string undecoded_;
  std::string text_;
  size_t position_ = 0;
};

}  // namespace pellucid
