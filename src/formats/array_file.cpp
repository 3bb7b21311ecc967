#include "formats/array_file.h"

#include <filesystem>
#include <utility>

#include "core/fail.h"
#include "core/system/system.h"
#include "formats/lookalikes.h"
#include "formats/numpy/npy.h"
#include "formats/numpy/zip.h"
#include "formats/onnx/tensors.h"
#include "formats/stored_tensor.h"

namespace pellucid {
namespace {

/// A protobuf message has no signature, so it is what a file is taken for last.
StoredArray parse_tensor_proto(const std::string& path, const system::MappedFile& file) {
  const std::string_view bytes = as_text(file.bytes());
  try {
    const Initializer tensor = onnx::TensorReader(ExternalData::beside(path), &file).read(bytes);
    return {tensor.name, [value = tensor.value] { return value; }};
  } catch (const Error& error) {
    fail_if_mistaken_for_array(bytes, path);
    if (path.ends_with(".pb")) rethrow_in("read as an ONNX tensor", error);
    fail(ErrorKind::kInvalidFile, "this is not a .npy file, a .npz file or an ONNX tensor");
  }
}

std::vector<StoredArray> arrays_in(const std::string& path, const system::MappedFile& file) {
  const std::string_view bytes = as_text(file.bytes());
  if (is_npy(bytes)) return {{"", [bytes] { return parse_npy(bytes); }}};
  if (bytes.starts_with("PK")) return parse_npz(bytes);
  return {parse_tensor_proto(path, file)};
}

/// Calls `action()`, and says `context` in its errors.
template <typename Action>
auto within(std::string_view context, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    rethrow_in(context, error);
  }
}

}  // namespace

std::vector<StoredArray> parse_npz(std::string_view bytes) {
  constexpr std::string_view kSuffix = ".npy";
  std::vector<StoredArray> arrays;
  for (const ZipEntry& entry : list_zip(bytes)) {
    if (!entry.name.ends_with(kSuffix)) continue;
    const std::string name = entry.name.substr(0, entry.name.size() - kSuffix.size());
    const auto read = [bytes, entry] {
      const Tensor content = unzip(bytes, entry);
      return parse_npy(as_text({content.data(), content.byte_size()}));
    };
    arrays.push_back(
        {name, [name, read] { return within(fmt::format("array '{}'", name), read); }});
  }
  if (arrays.empty()) {
    fail(ErrorKind::kInvalidFile,
         "this is a zip archive without arrays, such as a PyTorch checkpoint; save the values with "
         "numpy.savez");
  }
  return arrays;
}

std::vector<StoredArray> open_array_file(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    fail(ErrorKind::kInvalidFile, "{}: this is a folder; name a .npy, .npz or .pb file in it",
         path);
  }
  const system::MappedFile file(path);
  std::vector<StoredArray> arrays = within(path, [&] { return arrays_in(path, file); });
  for (StoredArray& array : arrays) {
    // The copy of `file` shares its mapping.
    array.read = [file, path, read = std::move(array.read)] { return within(path, read); };
  }
  return arrays;
}

}  // namespace pellucid
