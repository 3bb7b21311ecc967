#include "formats/lookalikes.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <string>

#include "core/fail.h"
#include "core/json_writer.h"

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

/// Data in a format of its own.
struct Medium {
  std::string_view name;
  std::string_view modules;
  /// Python that reads the file named `{}`.
  std::string reading;
  /// Whether that gives arrays by name.
  bool has_names = false;
};

constexpr std::string_view kImageReading =
    "numpy.asarray(PIL.Image.open({}).convert(\"RGB\"), \"float32\").transpose(2, 0, 1)[None] / "
    "255";

bool has_only_numbers(std::string_view line) {
  constexpr std::string_view kNumeric = "0123456789+-.eE,;\t \"";
  constexpr std::array<std::string_view, 6> kWords = {"nan", "NaN", "NA", "inf", "Inf", "null"};
  for (size_t at = line.find_first_not_of(kNumeric); at != std::string_view::npos;) {
    const auto word = std::ranges::find_if(
        kWords, [&](std::string_view each) { return line.substr(at).starts_with(each); });
    if (word == kWords.end()) return false;
    at = line.find_first_not_of(kNumeric, at + word->size());
  }
  return true;
}

std::optional<Medium> table_in(std::string_view text) {
  const std::string_view line = text.substr(0, text.find_first_of("\r\n"));
  const std::string_view rest = text_in(text.substr(line.size()));
  const auto has = [](std::string_view in, char letter) {
    return in.find(letter) != std::string_view::npos;
  };
  // One separator, so that an empty field keeps its column.
  const std::string_view separator = has(line, ';')    ? ";"
                                     : has(line, '\t') ? "\\t"
                                     : has(line, ',')  ? ","
                                                       : "";
  const bool has_header = !has_only_numbers(line);
  if (has_header && (separator.empty() || rest.empty())) return std::nullopt;
  const bool has_decimal_commas = separator != "," && has(has_header ? rest : text, ',');
  return Medium{
      "a CSV file", ", pandas",
      fmt::format("pandas.read_csv({{}}, sep=\"{}\"{}{}).to_numpy()",
                  separator.empty() ? "\\\\s+" : separator, has_header ? "" : ", header=None",
                  has_decimal_commas && !separator.empty() ? ", decimal=\",\"" : "")};
}

std::optional<Medium> medium_of(std::string_view bytes) {
  if (bytes.starts_with("\xff\xd8\xff"))
    return Medium{"a JPEG image", ", PIL.Image", std::string(kImageReading)};
  if (bytes.starts_with("\x89PNG"))
    return Medium{"a PNG image", ", PIL.Image", std::string(kImageReading)};
  if (bytes.starts_with("RIFF") && bytes.find("WAVE") == 8) {
    return Medium{"a WAV sound", ", soundfile", "soundfile.read({}, dtype=\"float32\")[0][None]"};
  }
  const std::string_view text = text_in(bytes).substr(0, 4096);
  const auto is_control = [](unsigned char letter) {
    return letter < '\t' || (letter > '\r' && letter < ' ');
  };
  if (text.empty() || std::ranges::any_of(text, is_control)) return std::nullopt;
  if (text.starts_with('[') || text.starts_with('{')) {
    return Medium{"a JSON file", ", json", "json.load(open({}, \"rb\"))", text.starts_with('{')};
  }
  return table_in(text);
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

void fail_if_model_as_text(std::string_view bytes) {
  const std::string_view text = text_in(bytes).substr(0, 256);
  const auto fail_as = [](std::string_view form, std::string_view format) {
    fail(ErrorKind::kInvalidFile,
         "this is an ONNX model in {}; convert it in Python: import onnx; "
         "onnx.save(onnx.load(FILE, \"{}\"), \"model.onnx\")",
         form, format);
  };
  const auto goes_on_with = [&](std::string_view key) {
    return text_in(text.substr(1)).starts_with(key);
  };
  if (text.starts_with('<') && (goes_on_with("ir_version") || goes_on_with("opset_import"))) {
    fail_as("ONNX's text form", "onnxtxt");
  }
  if (text.starts_with('{') && (goes_on_with("\"ir_version\"") || goes_on_with("\"irVersion\""))) {
    fail_as("JSON", "json");
  }
  if (text.starts_with("ir_version:")) fail_as("protobuf's text form", "textproto");
}

void fail_if_mistaken_for_array(std::string_view bytes, std::string_view path) {
  fail_if_failed_download(bytes);
  const std::optional<Medium> medium = medium_of(bytes);
  if (!medium) return;
  std::string quoted;
  JsonWriter(quoted).value(path);
  fail(ErrorKind::kInvalidFile,
       "this is {}, not an array; make one as the model expects it, in Python, such as: import "
       "numpy{}; numpy.{}{})",
       medium->name, medium->modules,
       medium->has_names ? "savez(\"input.npz\", **" : "save(\"input.npy\", ",
       fmt::format(fmt::runtime(medium->reading), quoted));
}

void fail_if_mistaken_for_model(std::string_view bytes) {
  fail_if_model_as_text(bytes);
  for (const auto& [offset, signature, explanation] : kLookalikes) {
    if (bytes.size() >= offset && bytes.substr(offset).starts_with(signature)) {
      fail(ErrorKind::kInvalidFile, "this is {}", explanation);
    }
  }
  fail_if_failed_download(bytes);
  if (const auto medium = medium_of(bytes)) {
    fail(ErrorKind::kInvalidFile, "this is {}, not a model", medium->name);
  }
}

}  // namespace pellucid
