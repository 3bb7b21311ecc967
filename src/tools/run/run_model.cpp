#include "tools/run/run_model.h"

#include <filesystem>
#include <system_error>
#include <utility>

#include "core/fail.h"
#include "core/system/system.h"
#include "core/tensor/element_types.h"
#include "formats/numpy/npy.h"
#include "tools/run/value_json.h"

namespace pellucid {
namespace {

void create_folder(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) fail(ErrorKind::kIo, "cannot create the folder '{}': {}", path, error.message());
}

/// Returns the path, which ends in .json for what a .npy file cannot hold.
std::string save(std::filesystem::path path, const Tensor& value) {
  const bool is_array = !kObjectTypes.contains(value.type());
  if (!is_array) path.replace_extension(".json");
  // The model chose the name, and a folder that came with it may hold links to anywhere.
  if (std::error_code ignored; std::filesystem::is_symlink(path, ignored)) {
    fail(ErrorKind::kIo, "cannot write {}: it is a link, which an output never follows",
         path.string());
  }
  if (is_array) {
    write_npy(path.string(), kNarrowTypes.contains(value.type()) ? widened(value) : value);
  } else {
    system::write_file(path.string(), [&](const system::Sink& sink) { sink(value_json(value)); });
  }
  return path.string();
}

}  // namespace

RunResult run_model(ModelRequest model, const RunRequest& request) {
  if (request.reference) {
    model.options.optimization = OptimizationLevel::kNone;
    model.options.device = "cpu";
  }
  auto [engine, setup] = load_model(model);
  if (request.reference) {
    setup.instruction_set = "reference";
    setup.threads = 1;
  }
  std::vector<std::string> names = request.values;
  const Feeds feeds = feeds_of(setup.inputs);
  const Tick start = now();
  const std::vector<Tensor> tensors =
      request.reference ? engine->run_reference(feeds, names) : engine->run(feeds, names);
  RunResult result{
      .setup = std::move(setup), .reference = request.reference, .run_time = now() - start};

  if (names.empty()) {
    for (const ValueInfo& output : engine->outputs()) names.push_back(output.name);
  }
  const std::optional<std::string>& folder = request.folder;
  const std::vector<std::string> file_names = output_file_names(names);
  if (folder) create_folder(*folder);
  for (size_t index = 0; index < tensors.size(); ++index) {
    OutputResult output{.name = names[index], .summary = summarize(tensors[index])};
    if (folder)
      output.file = save(std::filesystem::path(*folder) / file_names[index], tensors[index]);
    result.outputs.push_back(std::move(output));
  }
  return result;
}

}  // namespace pellucid
