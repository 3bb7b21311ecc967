#include "cache/digest.h"

#define XXH_INLINE_ALL
// Weights come from memory, and the processor does not fetch ahead across pages by itself.
#define XXH_PREFETCH_DIST 4096
#include <xxhash.h>

namespace pellucid {
namespace {

constexpr size_t kChunkBytes = size_t{1} << 20;

Digest hash(const void* data, size_t size) {
  const XXH128_hash_t value = XXH3_128bits(data, size);
  return {value.low64, value.high64};
}

}  // namespace

std::vector<Digest> digests_of(std::span<const std::string_view> contents, const Threads& threads) {
  std::vector<std::string_view> chunks;
  std::vector<size_t> ends;
  size_t bytes = 0;
  for (const std::string_view content : contents) {
    for (size_t start = 0; start < content.size(); start += kChunkBytes) {
      chunks.push_back(content.substr(start, kChunkBytes));
    }
    ends.push_back(chunks.size());
    bytes += content.size();
  }
  std::vector<Digest> of_chunks(chunks.size());
  (bytes > kChunkBytes ? threads : Threads()).for_each(std::ssize(chunks), [&](int64_t i, int) {
    of_chunks[i] = hash(chunks[i].data(), chunks[i].size());
  });

  std::vector<Digest> digests;
  digests.reserve(ends.size());
  size_t begin = 0;
  for (const size_t end : ends) {
    digests.push_back(combined(std::span(of_chunks).subspan(begin, end - begin)));
    begin = end;
  }
  return digests;
}

Digest combined(std::span<const Digest> digests) {
  return hash(digests.data(), digests.size_bytes());
}

}  // namespace pellucid
