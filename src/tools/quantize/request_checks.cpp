#include "tools/quantize/request_checks.h"

#include <cmath>
#include <filesystem>

#include "core/fail.h"
#include "core/system/system.h"
#include "tools/render/html.h"

namespace pellucid::quantize {
namespace {

namespace fs = std::filesystem;

bool is_same_file(const std::string& first, const std::string& second) {
  std::error_code ignored;
  return fs::equivalent(first, second, ignored) ||
         fs::absolute(first, ignored).lexically_normal() ==
             fs::absolute(second, ignored).lexically_normal();
}

}  // namespace

void check_request(const Request& request) {
  if (!(request.max_error >= 0) || std::isinf(request.max_error)) {
    fail(ErrorKind::kInvalidArgument, "the largest error must be a number from 0 up, not {}",
         request.max_error);
  }
  if (!request.data.empty() && !request.model.inputs.shapes.empty()) {
    fail(ErrorKind::kInvalidArgument, "--shape is for generated inputs; samples have their own");
  }
  const SessionOptions& options = request.model.options;
  if (options.precision != Precision::kFull || options.optimization != OptimizationLevel::kAll) {
    fail(ErrorKind::kInvalidArgument,
         "quantizing compares models at full precision and optimization level all");
  }
}

void check_targets(const Request& request, const Model& model, const Samples& samples) {
  for (const std::string& path : {request.output, request.page}) {
    if (path.empty()) continue;
    const auto protect = [&](const std::string& source, std::string_view what) {
      if (!is_same_file(path, source)) return;
      fail(ErrorKind::kInvalidArgument, "cannot write {}: {} would be lost", path, what);
    };
    if (!request.model.content) protect(request.model.path, "the original model");
    for (const std::string& file : model.data_files) protect(file, "the original model");
    for (size_t i = 0; !request.data.empty() && i < samples.size(); ++i) {
      protect(samples.name(i), "a sample");
    }
    system::require_place_for(path);
  }
  if (request.page.empty()) return;
  if (!request.output.empty() && is_same_file(request.output, request.page)) {
    fail(ErrorKind::kInvalidArgument, "the model and the page cannot both be {}", request.page);
  }
  require_page_or_nothing(request.page);
}

}  // namespace pellucid::quantize
