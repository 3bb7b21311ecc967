#include "profile/trace_text.h"

#include <cerrno>
#include <cstdint>
#include <system_error>
#include <utility>

#include <rapidjson/encodings.h>

#include "core/fail.h"

namespace pellucid {
namespace {

using namespace std::string_view_literals;

constexpr unsigned kReplacementCharacter = 0xfffd;

/// What RapidJSON's encoders write to.
struct Appender {
  using Ch = char;
  std::string& text;
  void Put(char byte) { text += byte; }  // NOLINT(readability-identifier-naming)
};

bool is_high_surrogate(unsigned unit) { return (unit & 0xfc00) == 0xd800; }
bool is_low_surrogate(unsigned unit) { return (unit & 0xfc00) == 0xdc00; }

[[noreturn]] void fail_to_read(const std::string& path, int code = errno) {
  if (code == ENOENT || code == ENOTDIR) fail(ErrorKind::kNoSuchFile, "{}: no such file", path);
  fail(ErrorKind::kIo, "cannot read {}: {}", path, std::generic_category().message(code));
}

}  // namespace

TraceText::TraceText(std::string path, size_t window) : path_(std::move(path)), window_(window) {
  if (path_.find('\0') != std::string::npos) fail_to_read(path_, EINVAL);
  file_.open(path_, std::ios::binary);
  if (!file_) fail_to_read(path_);
  read_into(text_);
  detect_encoding();
}

std::string_view TraceText::ahead() {
  while (text_.size() - position_ < window_ && !file_.eof()) {
    text_.erase(0, std::exchange(position_, 0));
    if (encoding_ == Encoding::kUtf8) {
      read_into(text_);
    } else {
      read_into(undecoded_);
      decode_utf16();
    }
  }
  return std::string_view(text_).substr(position_);
}

void TraceText::read_into(std::string& bytes) {
  const size_t kept = bytes.size();
  const size_t wanted = 2 * window_;
  bytes.resize(kept + wanted);
  file_.read(&bytes[kept], static_cast<std::streamsize>(wanted));
  if (file_.bad()) fail_to_read(path_);
  bytes.resize(kept + static_cast<size_t>(file_.gcount()));
}

void TraceText::detect_encoding() {
  for (const auto magic : {"\x1f\x8b"sv, "PK\x03\x04"sv, "\x28\xb5\x2f\xfd"sv, "\3757zXZ"sv}) {
    if (text_.starts_with(magic)) {
      fail(ErrorKind::kInvalidFile, "{} is compressed: unpack it first", path_);
    }
  }
  if (text_.starts_with("\xff\xfe\0\0"sv) || text_.starts_with("\0\0\xfe\xff"sv)) {
    fail(ErrorKind::kInvalidFile, "{} is in UTF-32: save it as UTF-8 or UTF-16", path_);
  }
  // Without a byte-order mark, UTF-16 shows in the zero half of the first character.
  if (text_.size() < 2) return;
  if (text_.starts_with("\xff\xfe") || (text_[0] != '\0' && text_[1] == '\0')) {
    encoding_ = Encoding::kUtf16Little;
  } else if (text_.starts_with("\xfe\xff") || (text_[0] == '\0' && text_[1] != '\0')) {
    encoding_ = Encoding::kUtf16Big;
  } else {
    return;
  }
  undecoded_.swap(text_);
  decode_utf16();
}

void TraceText::decode_utf16() {
  const size_t high = encoding_ == Encoding::kUtf16Big ? 0 : 1;
  const auto unit_at = [&](size_t at) -> unsigned {
    return static_cast<uint8_t>(undecoded_[at + high]) << 8 |
           static_cast<uint8_t>(undecoded_[at + 1 - high]);
  };
  Appender out{text_};
  size_t at = 0;
  for (; at + 2 <= undecoded_.size(); at += 2) {
    unsigned code = unit_at(at);
    if (is_high_surrogate(code) && at + 4 > undecoded_.size()) break;
    if (is_high_surrogate(code) && is_low_surrogate(unit_at(at + 2))) {
      at += 2;
      code = 0x10000 + ((code & 0x3ff) << 10 | (unit_at(at) & 0x3ff));
    } else if (is_high_surrogate(code) || is_low_surrogate(code)) {
      code = kReplacementCharacter;
    }
    rapidjson::UTF8<>::Encode(out, code);
  }
  undecoded_.erase(0, at);
}

}  // namespace pellucid
