#include "profile/trace_text.h"

#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include <rapidjson/encodedstream.h>

#include "core/fail.h"
#include "core/utf8.h"

namespace pellucid {
namespace {

using namespace std::string_view_literals;

[[noreturn]] void fail_to_read(const std::string& path, int code = errno) {
  if (code == ENOENT || code == ENOTDIR) fail(ErrorKind::kNoSuchFile, "{}: no such file", path);
  fail(ErrorKind::kIo, "cannot read {}: {}", path, std::generic_category().message(code));
}

}  // namespace

/// The file, as a stream of bytes for RapidJSON.
struct TraceText::Input {
  using Ch = char;

  explicit Input(std::FILE* opened) : file(opened, std::fclose) {}

  // NOLINTBEGIN(readability-identifier-naming): RapidJSON calls these by name.
  const char* Peek4() const { return head_size == head.size() ? head.data() : nullptr; }
  char Take() {
    return taken < head_size ? head[taken++] : static_cast<char>(std::getc(file.get()));
  }
  // NOLINTEND(readability-identifier-naming)

  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file;
  std::array<char, 4> head{};
  size_t head_size = std::fread(head.data(), 1, head.size(), file.get());
  size_t taken = 0;
  rapidjson::AutoUTFInputStream<unsigned, Input> units{*this};
};

TraceText::TraceText(std::string path, size_t window) : path_(std::move(path)), window_(window) {
  if (path_.find('\0') != std::string::npos) fail_to_read(path_, EINVAL);
  std::FILE* file = std::fopen(path_.c_str(), "rbe");
  if (file == nullptr) fail_to_read(path_);
  input_ = std::make_unique<Input>(file);
  if (input_->units.GetType() == rapidjson::kUTF8) {
    text_.assign(input_->head.data(), input_->head_size).erase(0, input_->units.HasBOM() ? 3 : 0);
  }
  read_more();
  for (const auto magic : {"\x1f\x8b"sv, "PK\x03\x04"sv, "\x28\xb5\x2f\xfd"sv, "\3757zXZ"sv}) {
    if (text_.starts_with(magic)) {
      fail(ErrorKind::kInvalidFile, "{} is compressed: unpack it first", path_);
    }
  }
}

TraceText::~TraceText() = default;

std::string_view TraceText::ahead() {
  if (text_.size() - position_ < window_ && !shows_end_) {
    text_.erase(0, std::exchange(position_, 0));
    read_more();
  }
  return std::string_view(text_).substr(position_);
}

void TraceText::read_more() {
  std::FILE* file = input_->file.get();
  const size_t kept = text_.size();
  const size_t wanted = 2 * window_;
  if (input_->units.GetType() == rapidjson::kUTF8) {
    text_.resize(kept + wanted);
    text_.resize(kept + std::fread(&text_[kept], 1, wanted, file));
  } else {
    while (text_.size() < kept + wanted && std::feof(file) == 0 && std::ferror(file) == 0) {
      unsigned code = 0;
      const bool is_valid = rapidjson::AutoUTF<unsigned>::Decode(input_->units, &code);
      if (!is_valid || !append_character(text_, code)) text_ += "\uFFFD";
    }
  }
  if (std::ferror(file) != 0) fail_to_read(path_);
  shows_end_ = std::feof(file) != 0;
}

}  // namespace pellucid
