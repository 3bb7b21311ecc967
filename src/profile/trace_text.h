#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

namespace pellucid {

/// A window that slides over a text file, and shows it in UTF-8 even if it was saved as UTF-16 or
/// UTF-32.
class TraceText {
 public:
  /// Throws kNoSuchFile or kIo, and kInvalidFile for a file that is compressed.
  TraceText(std::string path, size_t window);
  ~TraceText();

  /// What lies ahead: a window's length or more, except near the end of the file. A null character
  /// follows it. Valid until the next call.
  std::string_view ahead();
  /// Whether ahead() has reached the end of the file.
  bool shows_end() const { return shows_end_; }
  void skip(size_t bytes) { position_ += bytes; }

 private:
  struct Input;

  void read_more();

  std::string path_;
  size_t window_;
  std::unique_ptr<Input> input_;
  std::string text_;
  size_t position_ = 0;
  bool shows_end_ = false;
};

}  // namespace pellucid
