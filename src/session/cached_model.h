#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "core/threads/thread_pool.h"
#include "graph/model.h"
#include "passes/optimizer.h"
#include "pellucid/options.h"

namespace pellucid {

class Cache;

/// What a session makes of a model before it plans.
struct PreparedModel {
  /// Flattened, and with the options' dimensions fixed.
  Model source;
  Graph optimized;
  std::vector<PassReport> passes;
};

/// The one that the options or PELLUCID_CACHE_DIR name. "" if neither does.
std::string cache_folder_of(const SessionOptions& options);
/// Null without a folder.
std::shared_ptr<const Cache> open_cache(const SessionOptions& options, const Threads& threads);

/// What `prepare` makes of `model` under `options`, from the cache if it is there. The model's
/// tensors may be borrowed: `prepare` gets copies.
PreparedModel find_or_prepare(const Cache& cache, Model model, const SessionOptions& options,
                              const std::function<PreparedModel(Model)>& prepare);

}  // namespace pellucid
