#include "session/cached_model.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "cache/cache.h"
#include "core/system/limits.h"
#include "core/system/memory.h"
#include "cpu/cpu_backend.h"

namespace pellucid {
namespace {

Digest key_of(const Cache& cache, const Encoding& model, const SessionOptions& options) {
  return cache.key_of(encode(cache.key_of(model), options.optimization, options.disabled_passes,
                             options.dimensions_by_name, options.dimensions_by_denotation,
                             options.nchwc_block, limits().nesting, limits().rank, limits().nodes,
                             limits().folded_bytes));
}

void copy_blobs(Encoding& encoding) {
  for (Blob& blob : encoding.blobs) {
    std::shared_ptr<std::byte> copy = allocate(blob.bytes.size());
    char* const start = reinterpret_cast<char*>(copy.get());
    std::ranges::copy(blob.bytes, start);
    blob = {{start, blob.bytes.size()}, std::move(copy)};
  }
}

}  // namespace

std::string cache_folder_of(const SessionOptions& options) {
  const char* const variable = std::getenv("PELLUCID_CACHE_DIR");
  return options.cache_dir.empty() && variable != nullptr ? variable : options.cache_dir;
}

std::shared_ptr<const Cache> open_cache(const SessionOptions& options, const Threads& threads) {
  const std::string folder = cache_folder_of(options);
  if (folder.empty()) return nullptr;
  return std::make_shared<const Cache>(
      folder, encode(cpu_instruction_set(), options.flush_subnormals), threads);
}

PreparedModel find_or_prepare(const Cache& cache, Model model, const SessionOptions& options,
                              const std::function<PreparedModel(Model)>& prepare) {
  // Where a model lies is no part of its content.
  std::vector<std::string> data_files = std::exchange(model.data_files, {});
  Encoding content = encode(std::exchange(model, {}));
  std::optional<Encoding> entry = cache.find(key_of(cache, content, options));
  PreparedModel prepared;
  if (!entry) {
    copy_blobs(content);
    // Of the copy, since the model's file may be changing.
    const Digest key = key_of(cache, content, options);
    model = Decoder(content).take<Model>();
    content = {};
    prepared = prepare(std::move(model));
    // No later session will have spent that time.
    for (PassReport& pass : prepared.passes) pass.nanoseconds = 0;
    entry = cache.keep(key, encode(prepared));
  }
  if (entry) {
    const ReturnPagesScope scope;
    prepared = Decoder(*entry).take<PreparedModel>();
    // Most are never read again, since their packed forms are there too.
    cache.set_aside(*entry);
  }
  prepared.source.data_files = std::move(data_files);
  return prepared;
}

}  // namespace pellucid
