#include "tools/bench/onnxruntime_peer.h"

#include <filesystem>

#include "assets/peer.py.h"
#include "core/fail.h"
#include "core/json_writer.h"
#include "core/system/shared_library.h"
#include "core/tensor/element_types.h"
#include "formats/numpy/npy.h"
#include "formats/stored_tensor.h"

namespace pellucid {
namespace {

std::string python_program() {
  const auto folder = std::filesystem::path(system::own_binary()).parent_path();
  std::error_code ignored;
  return std::filesystem::exists(folder / "python3", ignored) ? folder / "python3" : "python3";
}

}  // namespace

OnnxruntimePeer::OnnxruntimePeer(const std::string& path, std::span<const Feeds> samples,
                                 int threads)
    // The script takes the current folder off the path before it imports what may be there.
    : process_({python_program(), "-c", std::string(assets::kPeerPy), path}) {
  request("start");
  version_ = receive();
  for (const Feeds& feeds : samples) add_sample(feeds);
  request("load", [&](JsonWriter& json) { json.key("threads").value(threads); });
  start_time_ = std::stoll(receive());
  added_memory_ = std::stoull(receive());
  output_names_.resize(std::stoull(receive()));
  for (std::string& name : output_names_) name = receive();
}

void OnnxruntimePeer::add_sample(const Feeds& feeds) const {
  std::vector<std::string_view> contents;
  for (const auto& [name, tensor] : feeds) {
    if (kContainers.contains(tensor.type())) {
      fail(ErrorKind::kUnsupported, "--against takes only tensors, and input '{}' is none", name);
    }
    const bool has_strings = tensor.type() == ElementType::kString;
    contents.push_back(has_strings ? "" : as_text({tensor.data(), tensor.byte_size()}));
  }
  const auto describe = [&](JsonWriter& json) {
    json.key("inputs").array(feeds, [&](const auto& feed) {
      const Tensor& tensor = feed.second;
      json.object([&] {
        json.key("name").value(feed.first);
        json.key("type").value(name_of(tensor.type()));
        json.key("shape").array(tensor.shape());
        if (tensor.type() != ElementType::kString) return;
        json.key("strings").array(tensor.values<std::string>());
      });
    });
  };
  request("add_sample", describe, contents);
}

std::deque<Tick> OnnxruntimePeer::time_runs(size_t first, Tick duration) const {
  request("time", [&](JsonWriter& json) {
    json.key("first").value(first);
    json.key("duration").value(duration);
  });
  std::deque<Tick> times(std::stoull(receive()));
  for (Tick& time : times) time = std::stoll(receive());
  return times;
}

std::vector<Tensor> OnnxruntimePeer::outputs(size_t sample) const {
  request("outputs", [&](JsonWriter& json) { json.key("sample").value(sample); });
  std::vector<Tensor> tensors(std::stoull(receive()));
  for (Tensor& tensor : tensors) {
    if (const std::string file = receive(); !file.empty()) tensor = parse_npy(file);
  }
  return tensors;
}

void OnnxruntimePeer::rest() const { request("rest"); }

void OnnxruntimePeer::request(std::string_view action,
                              const std::function<void(JsonWriter&)>& arguments,
                              std::span<const std::string_view> attachments) const {
  std::string text;
  JsonWriter json(text);
  json.object([&] {
    json.key("do").value(action);
    if (arguments) arguments(json);
  });
  process_.send(text);
  for (const std::string_view attachment : attachments) process_.send(attachment);
  if (const std::string error = receive(); !error.empty()) {
    fail(ErrorKind::kUnsupported, "cannot compare with onnxruntime: {}", error);
  }
}

std::string OnnxruntimePeer::receive() const {
  std::optional<std::string> message = process_.receive();
  if (!message) fail(ErrorKind::kUnsupported, "cannot compare with onnxruntime: its process ended");
  return *std::move(message);
}

}  // namespace pellucid
