#pragma once

// What Linux says of processors and memory in /proc and /sys. Those folders are looked for under
// `root`, which is "" for the running system. A missing or malformed file says nothing.

#include <cstddef>
#include <optional>
#include <span>
#include <string>

namespace pellucid::system {

/// The cores that the logical processors `cpus` belong to.
int physical_cores(const std::string& root, std::span<const int> cpus);

/// The tightest quota of this process's control groups and their parents, under cgroup v1 or v2,
/// rounded up to whole processors.
std::optional<int> processor_quota(const std::string& root);

/// The least of the physical memory and the limits of those control groups, in bytes.
std::optional<size_t> memory_capacity(const std::string& root);

/// The size of a data cache of the logical processor `cpu`.
std::optional<size_t> cache_bytes_of(const std::string& root, int cpu, int wanted_level);

/// How many physical cores of `cpus` use the first one's cache at that level.
int cores_sharing_cache(const std::string& root, std::span<const int> cpus, int level);

}  // namespace pellucid::system
