#include "tools/run/samples.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "core/fail.h"
#include "formats/array_file.h"
#include "tools/render/names.h"
#include "tools/run/inputs.h"

namespace pellucid {
namespace {

std::vector<std::string> npz_files_in(const std::string& folder) {
  namespace fs = std::filesystem;
  std::vector<std::string> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    // macOS leaves a "._x.npz" beside each "x.npz" that it copies.
    const std::string name = lower_case(entry->path().filename().string());
    std::error_code ignored;
    if (name.ends_with(".npz") && !name.starts_with('.') && !entry->is_directory(ignored)) {
      files.push_back(entry->path().string());
    }
  }
  if (error) {
    fail(ErrorKind::kInvalidFile, "{}: cannot list the samples: {}", folder, error.message());
  }
  if (files.empty()) {
    fail(ErrorKind::kInvalidArgument,
         "{}: this folder holds no .npz file; save each sample with numpy.savez(file, **feeds)",
         folder);
  }
  std::ranges::sort(files);
  return files;
}

/// Null if there is none for `input`, which is the model's required input number `position`.
const StoredArray* array_for(const std::vector<StoredArray>& arrays, const ValueInfo& input,
                             size_t position) {
  for (const std::string& name : {input.name, fmt::format("arr_{}", position)}) {
    const auto found = std::ranges::find(arrays, name, &StoredArray::name);
    if (found != arrays.end()) return &*found;
  }
  return nullptr;
}

std::vector<PreparedInput> inputs_from(const std::vector<StoredArray>& arrays,
                                       const Signature& signature, const std::string& sample) {
  std::vector<PreparedInput> inputs;
  const std::vector<ValueInfo>& required = signature.required_inputs();
  for (size_t position = 0; position < required.size(); ++position) {
    const ValueInfo& input = required[position];
    if (const StoredArray* array = array_for(arrays, input, position)) {
      inputs.push_back(given_input(input, array->read(), sample));
    } else if (input.type != ElementType::kOptional) {
      std::string names;
      for (const StoredArray& each : arrays) {
        names += fmt::format("{}'{}'", names.empty() ? "" : ", ", each.name);
      }
      fail(ErrorKind::kInvalidArgument, "{}: no array is named after input '{}' (arrays: {})",
           sample, input.name, names.empty() ? "none" : names);
    }
  }
  for (const ValueInfo& input : signature.optional_inputs()) {
    const auto array = std::ranges::find(arrays, input.name, &StoredArray::name);
    if (array != arrays.end()) inputs.push_back(given_input(input, array->read(), sample));
  }
  return inputs;
}

}  // namespace

Samples Samples::from_files(const Graph& graph, const std::string& path) {
  Samples samples(graph);
  std::error_code ignored;
  const bool is_file = std::filesystem::is_regular_file(path, ignored);
  samples.names_ = is_file ? std::vector{path} : npz_files_in(path);
  return samples;
}

Samples Samples::from_memory(const Graph& graph, std::vector<Feeds> feeds) {
  if (feeds.empty()) fail(ErrorKind::kInvalidArgument, "there are no samples");
  Samples samples(graph);
  for (size_t i = 0; i < feeds.size(); ++i) samples.names_.push_back(fmt::format("sample {}", i));
  samples.feeds_ = std::move(feeds);
  return samples;
}

void for_each_timed_sample(const Samples& samples, const std::function<void(Feeds)>& visit) {
  constexpr size_t kMostBytes = size_t{1} << 30;
  for (size_t index = 0, bytes = 0; index < samples.size() && bytes < kMostBytes; ++index) {
    Feeds feeds = samples.read(index);
    for (const auto& [name, tensor] : feeds) bytes += tensor.byte_size();
    visit(std::move(feeds));
  }
}

void require_only_samples(const InputRequest& request) {
  if (request.files.empty() && request.shapes.empty() && request.tensors.empty()) return;
  fail(ErrorKind::kInvalidArgument, "--data gives all inputs, so leave out --input and --shape");
}

Feeds Samples::read(size_t index) const { return feeds_of(prepared(index)); }

std::vector<PreparedInput> Samples::prepared(size_t index) const {
  std::vector<StoredArray> arrays;
  if (feeds_.empty()) {
    arrays = open_array_file(name(index));
    if (arrays.front().name.empty()) arrays.front().name = "arr_0";
  } else {
    for (const auto& feed : feeds_.at(index)) {
      arrays.push_back({feed.first, [&feed] { return feed.second; }});
    }
  }
  std::vector<PreparedInput> inputs = inputs_from(arrays, signature_, name(index));
  try {
    signature_.bind(feeds_of(inputs));
  } catch (const Error& error) {
    rethrow_in(name(index), error);
  }
  return inputs;
}

}  // namespace pellucid
