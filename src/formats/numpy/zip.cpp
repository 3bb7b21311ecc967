#include "formats/numpy/zip.h"

#include <algorithm>
#include <span>

#include <contrib/minizip/unzip.h>

#include "core/fail.h"

namespace pellucid {
namespace {

/// The most that DEFLATE can expand: two bits may stand for 258 bytes.
constexpr uint64_t kMostInflation = 1032;

void require_intact(bool is_intact) {
  if (!is_intact) fail(ErrorKind::kInvalidFile, "the zip archive is damaged or cut short");
}

/// An open archive. minizip reads it through functions that treat the bytes as a file.
class ZipReader {
 public:
  explicit ZipReader(std::string_view bytes) : bytes_(bytes) {
    zlib_filefunc64_def functions{
        .zopen64_file = [](void* self, const void* /*path*/, int /*mode*/) { return self; },
        .zread_file = read,
        .ztell64_file = [](void* self, void* /*file*/) { return of(self).position_; },
        .zseek64_file = seek,
        .zclose_file = [](void* /*self*/, void* /*file*/) { return 0; },
        // Asked after a short read, which would otherwise pass for zeros.
        .zerror_file = [](void* /*self*/, void* /*file*/) { return 1; },
        .opaque = this};
    file_ = unzOpen2_64("", &functions);
    require_intact(file_ != nullptr);
  }
  ZipReader(const ZipReader&) = delete;
  ZipReader& operator=(const ZipReader&) = delete;
  ~ZipReader() { unzClose(file_); }

  unzFile get() const { return file_; }

  /// What the directory says of the current file. Its name goes to `name`, as far as it fits.
  unz_file_info64 describe(std::span<char> name = {}) const {
    unz_file_info64 info{};
    require_intact(unzGetCurrentFileInfo64(file_, &info, name.data(), name.size(), nullptr, 0,
                                           nullptr, 0) == UNZ_OK);
    return info;
  }

 private:
  static ZipReader& of(void* self) { return *static_cast<ZipReader*>(self); }

  static uLong read(void* self, void* /*file*/, void* buffer, uLong size) {
    ZipReader& reader = of(self);
    const size_t count = reader.bytes_.copy(static_cast<char*>(buffer), size, reader.position_);
    reader.position_ += count;
    return count;
  }

  static long seek(void* self, void* /*file*/, ZPOS64_T offset, int origin) {
    ZipReader& reader = of(self);
    if (origin == ZLIB_FILEFUNC_SEEK_CUR) offset += reader.position_;
    if (origin == ZLIB_FILEFUNC_SEEK_END) offset += reader.bytes_.size();
    if (offset > reader.bytes_.size()) return -1;
    reader.position_ = offset;
    return 0;
  }

  std::string_view bytes_;
  ZPOS64_T position_ = 0;
  unzFile file_ = nullptr;
};

}  // namespace

std::vector<ZipEntry> list_zip(std::string_view archive) {
  // minizip cannot open an archive that starts with its end record, and so has no files.
  if (archive.starts_with("PK\x05\x06")) return {};
  const ZipReader zip(archive);
  unz_global_info64 directory{};
  require_intact(unzGetGlobalInfo64(zip.get(), &directory) == UNZ_OK);
  std::vector<ZipEntry> entries;
  while (entries.size() < directory.number_entry) {
    require_intact((entries.empty() ? unzGoToFirstFile : unzGoToNextFile)(zip.get()) == UNZ_OK);
    std::string name(zip.describe().size_filename, '\0');
    zip.describe(name);
    entries.push_back({name, unzGetOffset64(zip.get())});
  }
  return entries;
}

Tensor unzip(std::string_view archive, const ZipEntry& entry) {
  const ZipReader zip(archive);
  require_intact(unzSetOffset64(zip.get(), entry.offset) == UNZ_OK);
  const unz_file_info64 info = zip.describe();
  const bool is_deflated = info.compression_method == Z_DEFLATED;
  if ((info.flag & 1) != 0) fail(ErrorKind::kUnsupported, "it is encrypted");
  if (info.compression_method != 0 && !is_deflated) {
    fail(ErrorKind::kUnsupported, "it is compressed by method {}, and only deflate is supported",
         info.compression_method);
  }
  // So that nothing is allocated on the directory's word alone.
  require_intact(info.compressed_size <= archive.size());
  if (is_deflated ? info.uncompressed_size / kMostInflation > info.compressed_size
                  : info.uncompressed_size != info.compressed_size) {
    fail(ErrorKind::kInvalidFile, "it claims {} bytes, which its {} cannot hold",
         info.uncompressed_size, info.compressed_size);
  }

  require_intact(unzOpenCurrentFile(zip.get()) == UNZ_OK);
  Tensor content(ElementType::kUint8, {static_cast<int64_t>(info.uncompressed_size)});
  for (std::span rest(content.data(), content.byte_size()); !rest.empty();) {
    // minizip counts in an int.
    const auto wanted = static_cast<unsigned>(std::min<size_t>(rest.size(), 1 << 30));
    const int count = unzReadCurrentFile(zip.get(), rest.data(), wanted);
    if (count <= 0) fail(ErrorKind::kInvalidFile, "its data is damaged or cut short");
    rest = rest.subspan(count);
  }
  if (unzCloseCurrentFile(zip.get()) != UNZ_OK) {
    fail(ErrorKind::kInvalidFile, "it is damaged (its checksum is wrong)");
  }
  return content;
}

}  // namespace pellucid
