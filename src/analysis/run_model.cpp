#include "analysis/run_model.h"

#include <filesystem>
#include <system_error>
#include <utility>

#include "core/fail.h"
#include "formats/npy.h"

namespace pellucid {
namespace {

void create_folder(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) fail(ErrorKind::kIo, "cannot create the folder '{}': {}", path, error.message());
}

}  // namespace

RunResult run_model(const ModelRequest& request, const std::optional<std::string>& folder) {
  auto [engine, setup] = load_model(request);
  const Feeds feeds = feeds_of(setup.inputs);
  const Tick start = now();
  const std::vector<Tensor> tensors = engine->run(feeds);
  RunResult result{.setup = std::move(setup), .run_time = now() - start};

  std::vector<std::string> names;
  names.reserve(tensors.size());
  for (const ValueInfo& output : engine->outputs()) names.push_back(output.name);
  const std::vector<std::string> file_names = output_file_names(names);
  if (folder) create_folder(*folder);
  for (size_t index = 0; index < tensors.size(); ++index) {
    OutputResult output{.name = names[index], .summary = summarize(tensors[index])};
    if (folder) {
      output.file = (std::filesystem::path(*folder) / file_names[index]).string();
      write_npy(output.file, tensors[index]);
    }
    result.outputs.push_back(std::move(output));
  }
  return result;
}

}  // namespace pellucid
