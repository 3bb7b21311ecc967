#include "formats/lookalikes.h"

#include <array>
#include <cstddef>

#include "core/fail.h"

namespace pellucid {
namespace {

/// What people mistake for a model, known by the bytes at an offset.
struct Lookalike {
  size_t offset;
  std::string_view signature;
  std::string_view explanation;
};

constexpr std::string_view kPickle =
    "a Python pickle, such as a PyTorch checkpoint; export that with torch.onnx.export";

constexpr auto kLookalikes = std::to_array<Lookalike>({
    {0, "PK\x03\x04",
     "a zip archive, such as a PyTorch checkpoint; export that with torch.onnx.export"},
    {0, "\x80\x02", kPickle},
    {0, "\x80\x03", kPickle},
    {0, "\x80\x04", kPickle},
    {0, "\x80\x05", kPickle},
    {4, "ORTM",
     "a model in onnxruntime's own .ort format; use the .onnx file that it was made from"},
    {4, "TFL3", "a TensorFlow Lite model; convert it to ONNX"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model; convert that to ONNX"},
    {8, "{\"", "a safetensors file, which holds weights but no graph; export the model to ONNX"},
    {0, "GGUF", "a GGUF model, not an ONNX one"},
    {0, "\x93NUMPY", "a NumPy array, not a model"},
    {0, "\x1f\x8b", "a gzip archive; unpack it first"},
});

}  // namespace

void fail_if_lfs_pointer(std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs")) {
    fail(ErrorKind::kInvalidFile,
         "this is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`");
  }
}

void fail_if_failed_download(std::string_view bytes) {
  if (bytes.empty()) fail(ErrorKind::kInvalidFile, "the file is empty");
  fail_if_lfs_pointer(bytes);
  // After white space or a byte order mark.
  const size_t start = bytes.find_first_not_of(" \t\r\n\xef\xbb\xbf");
  if (start != std::string_view::npos && bytes[start] == '<') {
    fail(ErrorKind::kInvalidFile,
         "this is an HTML or XML page; download the raw file, not the page about it");
  }
}

void fail_if_mistaken_for_model(std::string_view bytes) {
  for (const auto& [offset, signature, explanation] : kLookalikes) {
    if (bytes.size() >= offset && bytes.substr(offset).starts_with(signature)) {
      fail(ErrorKind::kInvalidFile, "this is {}", explanation);
    }
  }
  fail_if_failed_download(bytes);
}

}  // namespace pellucid
