#include "formats/lookalikes.h"

#include <algorithm>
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

/// After white space or a byte order mark.
std::string_view text_in(std::string_view bytes) {
  return bytes.substr(std::min(bytes.find_first_not_of(" \t\r\n\xef\xbb\xbf"), bytes.size()));
}

[[noreturn]] void fail_as_page() {
  fail(ErrorKind::kInvalidFile,
       "this is an HTML or XML page; download the raw file, not the page about it");
}

}  // namespace

void fail_if_placeholder(std::string_view bytes) {
  if (bytes.starts_with("version https://git-lfs")) {
    fail(ErrorKind::kInvalidFile,
         "this is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`");
  }
  for (const std::string_view start :
       {"<!DOCTYPE html", "<!doctype html", "<html>", "<html lang", "<?xml version"}) {
    if (text_in(bytes).starts_with(start)) fail_as_page();
  }
}

void fail_if_failed_download(std::string_view bytes) {
  if (bytes.empty()) fail(ErrorKind::kInvalidFile, "the file is empty");
  fail_if_placeholder(bytes);
  if (text_in(bytes).starts_with('<')) fail_as_page();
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
