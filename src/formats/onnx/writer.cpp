#include "formats/onnx/writer.h"

#include <filesystem>
#include <system_error>

#include "core/fail.h"
#include "core/system/system.h"
#include "core/threads/stopping.h"
#include "formats/onnx/encoder.h"
#include "formats/stored_tensor.h"

namespace pellucid {
namespace {

namespace fs = std::filesystem;

void write_rope(const std::string& path, const Rope& rope) {
  system::write_file(path, [&](const system::Sink& sink) { rope.write(sink); });
}

bool file_holds(const std::string& path, const Rope& rope) {
  std::error_code error;
  if (!fs::is_regular_file(fs::symlink_status(path, error))) return false;
  if (fs::file_size(path, error) != rope.size()) return false;
  const system::MappedFile file(path);
  std::string_view rest = as_text(file.bytes());
  bool same = true;
  rope.write([&](std::string_view piece) {
    same = same && rest.starts_with(piece);
    if (same) rest.remove_prefix(piece.size());
  });
  return same;
}

void refuse_own_data_file(const std::string& path, const Model& model) {
  std::error_code ignored;
  for (const std::string& data_file : model.data_files) {
    if (fs::equivalent(path, data_file, ignored)) {
      fail(ErrorKind::kInvalidArgument, "cannot write {}: it holds the model's external data",
           path);
    }
  }
}

std::string write_with_external_data(const std::string& path, const Model& model) {
  std::error_code ignored;
  if (fs::exists(path, ignored) && !fs::is_regular_file(path, ignored)) {
    fail(ErrorKind::kIo, "cannot write {}: a model with external data needs a regular file", path);
  }
  for (int number = 1;; ++number) {
    std::string data_path = number == 1 ? path + ".data" : fmt::format("{}.{}.data", path, number);
    const onnx::EncodedModel encoded =
        onnx::encode_model(model, fs::path(data_path).filename().string());
    if (encoded.model.size() > kLargestOnnxFile) {
      fail(ErrorKind::kUnsupported, "cannot write {}: it exceeds 2 GiB even without its weights",
           path);
    }
    const system::StopGuard guard;
    const bool is_new = system::create_new_file(data_path);
    if (!is_new && !file_holds(data_path, encoded.data)) continue;
    try {
      if (is_new) write_rope(data_path, encoded.data);
      write_rope(path, encoded.model);
    } catch (...) {
      if (is_new) fs::remove(data_path, ignored);
      throw;
    }
    return data_path;
  }
}

}  // namespace

std::string write_onnx_file(const std::string& path, const Model& model, size_t most_bytes) {
  refuse_own_data_file(path, model);
  const Rope whole = onnx::encode_model(model).model;
  if (whole.size() > most_bytes) return write_with_external_data(path, model);
  write_rope(path, whole);
  return "";
}

}  // namespace pellucid
