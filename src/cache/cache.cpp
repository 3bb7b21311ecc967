// An entry's file is a list of parts: the structure, then the blobs, each filled up to whole cache
// lines. After them come their sizes, their number, and a checksum of them and the entry's key.
#include "cache/cache.h"

#include <array>
#include <cstring>

#include "cache/build_identity.h"
#include "core/system/limits.h"
#include "core/system/memory.h"

namespace pellucid {
namespace {

struct Trailer {
  uint64_t parts = 0;
  Digest checksum;
};

size_t padding_after(size_t bytes) { return (kAlignment - bytes % kAlignment) % kAlignment; }

template <typename T>
std::string_view raw_bytes(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

std::vector<std::string_view> parts_of(const Encoding& encoding) {
  std::vector<std::string_view> parts{encoding.structure};
  for (const Blob& blob : encoding.blobs) parts.push_back(blob.bytes);
  return parts;
}

Digest checksum_of(Digest key, std::span<const Digest> parts) {
  return combined(std::array{key, combined(parts)});
}

struct FileLayout {
  std::vector<std::string_view> parts;
  Digest checksum;
};

/// Nothing unless the sizes add up to the file's.
std::optional<FileLayout> layout_of(std::string_view file) {
  Trailer trailer;
  if (file.size() < sizeof(trailer)) return std::nullopt;
  file.remove_suffix(sizeof(trailer));
  std::memcpy(&trailer, file.data() + file.size(), sizeof(trailer));
  if (trailer.parts == 0 || trailer.parts > file.size() / sizeof(uint64_t)) return std::nullopt;
  std::vector<uint64_t> sizes(trailer.parts);
  file.remove_suffix(sizes.size() * sizeof(uint64_t));
  std::memcpy(sizes.data(), file.data() + file.size(), sizes.size() * sizeof(uint64_t));

  FileLayout layout{.checksum = trailer.checksum};
  for (const uint64_t size : sizes) {
    if (size > file.size() || padding_after(size) > file.size() - size) return std::nullopt;
    layout.parts.push_back(file.substr(0, size));
    file.remove_prefix(size + padding_after(size));
  }
  return file.empty() ? std::optional(std::move(layout)) : std::nullopt;
}

}  // namespace

struct Cache::Part {
  system::MappedFile file;
  std::string_view bytes;
  Digest digest;
};

Cache::Cache(const std::string& folder, const Encoding& context, Threads threads)
    : folder_(folder, limits().cache_bytes), threads_(threads) {
  context_ = key_of(encode(build_identity(), key_of(context)));
}

Digest Cache::key_of(const Encoding& source) const {
  std::vector<Digest> digests{context_};
  std::vector<std::string_view> unknown;
  std::vector<size_t> places;
  for (const std::string_view bytes : parts_of(source)) {
    const std::shared_ptr<Part> part = part_at(bytes);
    digests.push_back(part != nullptr ? part->digest : Digest());
    if (part != nullptr) continue;
    unknown.push_back(bytes);
    places.push_back(digests.size() - 1);
  }
  const std::vector<Digest> computed = digests_of(unknown, threads_);
  for (size_t i = 0; i < places.size(); ++i) digests[places[i]] = computed[i];
  return combined(digests);
}

std::optional<Encoding> Cache::find(Digest key) const {
  const std::optional<system::MappedFile> file = folder_.open(key);
  // An empty file cannot be mapped, and is damaged.
  if (!file || !(file->load_pages() || file->bytes().empty())) return std::nullopt;
  const std::optional<FileLayout> layout = layout_of(raw_bytes(file->bytes()));
  const std::vector<Digest> digests =
      layout ? digests_of(layout->parts, threads_) : std::vector<Digest>();
  if (!layout || checksum_of(key, digests) != layout->checksum) {
    folder_.remove(key);
    return std::nullopt;
  }

  Encoding encoding{.structure = std::string(layout->parts.front())};
  const std::lock_guard lock(mutex_);
  for (size_t i = 1; i < digests.size(); ++i) {
    const std::string_view bytes = layout->parts[i];
    auto part = std::make_shared<Part>(Part{*file, bytes, digests[i]});
    if (!bytes.empty()) parts_[bytes.data()] = part;
    encoding.blobs.push_back({bytes, std::move(part)});
  }
  return encoding;
}

std::optional<Encoding> Cache::keep(Digest key, const Encoding& value) const {
  const std::vector<std::string_view> parts = parts_of(value);
  std::vector<uint64_t> sizes;
  size_t bytes = sizeof(Trailer);
  for (const std::string_view part : parts) {
    sizes.push_back(part.size());
    bytes += part.size() + padding_after(part.size()) + sizeof(uint64_t);
  }
  folder_.add(key, bytes, [&](const system::Sink& sink) {
    static constexpr std::array<char, kAlignment> kZeros{};
    for (const std::string_view part : parts) {
      sink(part);
      sink({kZeros.data(), padding_after(part.size())});
    }
    sink(raw_bytes<uint64_t>(sizes));
    const Trailer trailer{parts.size(), checksum_of(key, digests_of(parts, threads_))};
    sink(raw_bytes<Trailer>({&trailer, 1}));
  });
  return find(key);
}

Tensor Cache::find_or_make(const Encoding& source, const std::function<Tensor()>& make) const {
  const Digest key = key_of(source);
  std::optional<Encoding> entry = find(key);
  if (!entry) {
    Tensor made = make();
    set_aside(source);
    entry = keep(key, encode(made));
    if (!entry) return made;
    const ReturnPagesScope scope;
    made = {};
  }
  return Decoder(*entry).take<Tensor>();
}

void Cache::set_aside(const Encoding& encoding) const {
  for (const Blob& blob : encoding.blobs) {
    if (const std::shared_ptr<Part> part = part_at(blob.bytes)) part->file.release(part->bytes);
  }
}

std::shared_ptr<Cache::Part> Cache::part_at(std::string_view bytes) const {
  const std::lock_guard lock(mutex_);
  const auto found = parts_.find(bytes.data());
  std::shared_ptr<Part> part = found != parts_.end() ? found->second.lock() : nullptr;
  return part != nullptr && part->bytes.size() == bytes.size() ? part : nullptr;
}

}  // namespace pellucid
