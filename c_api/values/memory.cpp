#include "c_api/values/memory.h"

#include <algorithm>
#include <cstdlib>
#include <vector>

#include "c_api/table/key_values.h"
#include "core/fail.h"

namespace pellucid::c_api {
namespace {

using Device = OrtMemoryInfo::Device;

/// What onnxruntime's allocators give, and custom kernels may count on.
constexpr size_t kAlignment = 64;
/// The release that added OrtAllocator's last function.
constexpr uint32_t kAllocatorVersion = 25;
constexpr uint32_t kNvidiaVendor = 0x10DE;
constexpr int kHostAccessible = 5;

void* allocate_on_host(OrtAllocator* /*self*/, size_t bytes) {
  void* memory = nullptr;
  return bytes != 0 && posix_memalign(&memory, kAlignment, bytes) == 0 ? memory : nullptr;
}

OrtStatus* no_statistics(const OrtAllocator* /*self*/, OrtKeyValuePairs** out) noexcept {
  Created(out).emplace();
  return nullptr;
}

void define_memory_infos(Table& table) {
  table.define(
      "CreateCpuMemoryInfo", [](int allocator_type, int memory_type, Created<OrtMemoryInfo> out) {
        out.emplace(OrtMemoryInfo{.allocator_type = allocator_type, .memory_type = memory_type});
      });
  table.define("CreateMemoryInfo", [](std::string_view name, int allocator_type, int id,
                                      int memory_type, Created<OrtMemoryInfo> out) {
    if (name != "Cpu" && name != "Cuda" && name != "CudaPinned") {
      fail(ErrorKind::kInvalidArgument, "memory is 'Cpu', 'Cuda' or 'CudaPinned', not '{}'", name);
    }
    out.emplace(OrtMemoryInfo{std::string(name), allocator_type, memory_type, id,
                              name == "Cuda" ? Device::kGpu : Device::kCpu});
  });
  table.define("CreateMemoryInfo_V2", [](std::string_view name, Device device, uint32_t vendor,
                                         int32_t id, int device_memory, size_t /*alignment*/,
                                         int allocator_type, Created<OrtMemoryInfo> out) {
    if (device != Device::kCpu && (device != Device::kGpu || vendor != kNvidiaVendor)) {
      fail(ErrorKind::kUnsupported, "memory lies on the CPU or on an NVIDIA GPU");
    }
    out.emplace(OrtMemoryInfo{std::string(name), allocator_type, 0, id,
                              device_memory == kHostAccessible ? Device::kCpu : device});
  });
  table.define_release<OrtMemoryInfo>("ReleaseMemoryInfo");
  table.define("CompareMemoryInfo", [](const OrtMemoryInfo& a, const OrtMemoryInfo& b, int& out) {
    out = a == b ? 0 : -1;
  });
  table.define("MemoryInfoGetName",
               [](const OrtMemoryInfo& info, const char*& out) { out = info.name.c_str(); });
  table.define("MemoryInfoGetId", [](const OrtMemoryInfo& info, int& out) { out = info.id; });
  table.define("MemoryInfoGetMemType",
               [](const OrtMemoryInfo& info, int& out) { out = info.memory_type; });
  table.define("MemoryInfoGetType",
               [](const OrtMemoryInfo& info, int& out) { out = info.allocator_type; });
  table.define_plain(
      "MemoryInfoGetDeviceType",
      +[](const OrtMemoryInfo* info, Device* out) noexcept { *out = info->device; });
  table.define_plain(
      "MemoryInfoGetVendorId", +[](const OrtMemoryInfo* info) noexcept {
        return info->device == Device::kGpu ? kNvidiaVendor : 0;
      });
  table.ignore({"MemoryInfoGetDeviceMemType"});
}

void define_allocators(Table& table) {
  table.define("GetAllocatorWithDefaultOptions",
               [](OrtAllocator*& out) { out = &host_allocator(); });
  table.define("CreateAllocator", [](const void* /*session*/, const OrtMemoryInfo& info,
                                     OrtAllocator*& out) { out = &allocator_for(info); });
  table.define("GetSharedAllocator",
               [](const void* /*env*/, const OrtMemoryInfo& info, OrtAllocator*& out) {
                 out = info.device == Device::kCpu ? &host_allocator() : nullptr;
               });
  table.ignore({"ReleaseAllocator"});
  table.define("AllocatorAlloc", [](OrtAllocator& allocator, size_t bytes, void*& out) {
    out = allocate_bytes(allocator, bytes);
  });
  table.define("AllocatorFree",
               [](OrtAllocator& allocator, void* memory) { allocator.free(&allocator, memory); });
  table.define("AllocatorGetInfo", [](const OrtAllocator& allocator, const OrtMemoryInfo*& out) {
    out = allocator.info(&allocator);
  });
  table.define("AllocatorGetStats", [](const OrtAllocator& allocator, OrtKeyValuePairs*& out) {
    constexpr uint32_t kStatsSince = 23;
    const bool has_stats = allocator.version >= kStatsSince && allocator.get_stats != nullptr;
    throw_if_failed(has_stats ? allocator.get_stats(&allocator, &out)
                              : no_statistics(&allocator, &out));
  });
}

}  // namespace

OrtMemoryInfo OrtMemoryInfo::at(Location location) {
  return location ? OrtMemoryInfo{.name = "Cuda", .id = *location, .device = Device::kGpu}
                  : OrtMemoryInfo{};
}

Location OrtMemoryInfo::location() const {
  return device == Device::kCpu ? kHost : find_location("cuda", id);
}

OrtAllocator& host_allocator() {
  static const OrtMemoryInfo& info = *new OrtMemoryInfo;  // Callers ask for it while exiting.
  static OrtAllocator allocator{
      .version = kAllocatorVersion,
      .alloc = allocate_on_host,
      .free = [](OrtAllocator*, void* memory) { std::free(memory); },
      .info = [](const OrtAllocator*) { return &info; },
      .reserve = allocate_on_host,
      .get_stats = no_statistics,
  };
  return allocator;
}

OrtAllocator& allocator_for(const OrtMemoryInfo& info) {
  if (info.device != Device::kCpu) {
    fail(ErrorKind::kInvalidArgument, "there is no allocator for the memory '{}'", info.name);
  }
  return host_allocator();
}

void* allocate_bytes(OrtAllocator& allocator, size_t bytes) {
  if (bytes == 0) return nullptr;
  void* memory = allocator.alloc(&allocator, bytes);
  if (memory == nullptr) throw Failure(fmt::format("the allocator has no {} bytes", bytes));
  return memory;
}

char* copy_text(std::string_view text, OrtAllocator& allocator) {
  Allocated<char> copy = allocate<char>(allocator, text.size() + 1);
  *std::ranges::copy(text, copy.get()).out = '\0';
  return copy.release();
}

char** copy_texts(std::span<const std::string> texts, OrtAllocator& allocator) {
  Allocated<char*> array = allocate<char*>(allocator, texts.size());
  std::vector<Allocated<char>> copies;
  copies.reserve(texts.size());
  for (const std::string& text : texts)
    copies.emplace_back(copy_text(text, allocator), FreeWith{&allocator});
  for (size_t i = 0; i < texts.size(); ++i) array.get()[i] = copies[i].release();
  return array.release();
}

void require_buffer(size_t size, size_t needed) {
  if (size < needed) {
    fail(ErrorKind::kInvalidArgument, "the buffer has a size of {}, but {} is needed", size,
         needed);
  }
}

void define_memory(Table& table) {
  define_memory_infos(table);
  define_allocators(table);
}

}  // namespace pellucid::c_api
