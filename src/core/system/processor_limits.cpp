#include "core/system/processor_limits.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <fstream>
#include <iterator>
#include <limits>
#include <string_view>
#include <unordered_set>
#include <vector>

namespace pellucid::system {
namespace {

std::vector<std::string> read_lines(const std::string& path) {
  std::vector<std::string> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

std::string first_line(const std::string& path) {
  const std::vector<std::string> lines = read_lines(path);
  return lines.empty() ? "" : lines.front();
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; end != std::string_view::npos; text.remove_prefix(end + 1)) {
    end = text.find(separator);
    parts.push_back(text.substr(0, end));
  }
  return parts;
}

/// 0 when `text` starts with no number.
int64_t leading_number(std::string_view text, int base = 10) {
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number, base);
  return number;
}

bool lists(std::string_view controllers, std::string_view controller) {
  const std::vector<std::string_view> names = split(controllers, ',');
  return std::ranges::find(names, controller) != names.end();
}

std::string cpu_folder(const std::string& root, int cpu) {
  return root + "/sys/devices/system/cpu/cpu" + std::to_string(cpu);
}

/// mountinfo writes a space or a backslash in a path as a backslash and three octal digits.
std::string unescape(std::string_view text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\\' && i + 3 < text.size()) {
      plain += static_cast<char>(leading_number(text.substr(i + 1, 3), 8));
      i += 3;
    } else {
      plain += text[i];
    }
  }
  return plain;
}

/// A mounted hierarchy of control groups.
struct Hierarchy {
  bool is_v2;
  /// The group that is seen at `mount_point`: in a container, often not the root.
  std::string top_group;
  std::string mount_point;
};

std::vector<Hierarchy> mounted_hierarchies(const std::string& root, std::string_view controller) {
  std::vector<Hierarchy> hierarchies;
  for (const std::string& line : read_lines(root + "/proc/self/mountinfo")) {
    // id parent device top mount-point options [tags...] - type source super-options
    const std::vector<std::string_view> fields = split(line, ' ');
    const auto dash = std::ranges::find(fields, "-");
    if (dash - fields.begin() < 6 || fields.end() - dash < 4) continue;
    const bool is_v2 = dash[1] == "cgroup2";
    if (is_v2 || (dash[1] == "cgroup" && lists(dash[3], controller))) {
      hierarchies.push_back({is_v2, unescape(fields[3]), root + unescape(fields[4])});
    }
  }
  return hierarchies;
}

/// The path from the mount point to this process's group; "" when it is not below it.
std::string own_group(const std::string& root, const Hierarchy& hierarchy,
                      std::string_view controller) {
  const std::string top = hierarchy.top_group == "/" ? "" : hierarchy.top_group;
  for (const std::string& line : read_lines(root + "/proc/self/cgroup")) {
    // id:controllers:path, where the path may hold colons too
    const std::vector<std::string_view> fields = split(line, ':');
    if (fields.size() < 3 || !(hierarchy.is_v2 ? fields[1].empty() : lists(fields[1], controller)))
      continue;
    const std::string path = line.substr(fields[0].size() + fields[1].size() + 2);
    if (path.starts_with(top + "/") && !path.starts_with("/..")) return path.substr(top.size());
  }
  return "";
}

struct Group {
  std::string folder;
  bool is_v2;
};

/// This process's control groups and their parents, in the hierarchies that may have `controller`.
std::vector<Group> enclosing_groups(const std::string& root, std::string_view controller) {
  std::vector<Group> groups;
  for (const Hierarchy& hierarchy : mounted_hierarchies(root, controller)) {
    for (std::string path = own_group(root, hierarchy, controller);; path.erase(path.rfind('/'))) {
      groups.push_back({hierarchy.mount_point + path, hierarchy.is_v2});
      if (path.empty()) break;
    }
  }
  return groups;
}

/// 0 when it is not known.
int64_t physical_memory(const std::string& root) {
  for (const std::string& line : read_lines(root + "/proc/meminfo")) {
    const size_t digits = line.find_first_of("0123456789");
    if (line.starts_with("MemTotal:") && digits != std::string::npos) {
      return leading_number(std::string_view(line).substr(digits)) * 1024;
    }
  }
  return 0;
}

std::optional<int> quota_of_group(const std::string& folder, bool is_v2) {
  const std::string limit = first_line(folder + (is_v2 ? "/cpu.max" : "/cpu.cfs_quota_us"));
  // No limit is written "max" or "-1".
  const int64_t quota = leading_number(limit);
  const int64_t period = is_v2 ? leading_number(split(limit, ' ').back())
                               : leading_number(first_line(folder + "/cpu.cfs_period_us"));
  if (quota <= 0 || period <= 0) return std::nullopt;
  const int64_t processors = (quota - 1) / period + 1;
  return static_cast<int>(std::min<int64_t>(processors, std::numeric_limits<int>::max()));
}

/// Of the data cache at that level. Without one, a folder that does not exist.
std::string cache_folder(const std::string& root, int cpu, int wanted_level) {
  for (int index = 0;; ++index) {
    std::string cache = cpu_folder(root, cpu) + "/cache/index" + std::to_string(index);
    const std::string level = first_line(cache + "/level");
    if (level.empty() ||
        (leading_number(level) == wanted_level && first_line(cache + "/type") != "Instruction")) {
      return cache;
    }
  }
}

}  // namespace

int physical_cores(const std::string& root, std::span<const int> cpus) {
  // The threads of one core all give the same list.
  std::unordered_set<std::string> cores;
  for (const int cpu : cpus) {
    const std::string list = first_line(cpu_folder(root, cpu) + "/topology/thread_siblings_list");
    cores.insert(list.empty() ? std::to_string(cpu) : list);
  }
  return static_cast<int>(cores.size());
}

std::optional<int> processor_quota(const std::string& root) {
  std::optional<int> tightest;
  for (const auto& [folder, is_v2] : enclosing_groups(root, "cpu")) {
    const std::optional<int> quota = quota_of_group(folder, is_v2);
    if (quota && (!tightest || *quota < *tightest)) tightest = quota;
  }
  return tightest;
}

std::optional<size_t> memory_capacity(const std::string& root) {
  int64_t least = physical_memory(root);
  for (const auto& [folder, is_v2] : enclosing_groups(root, "memory")) {
    // No limit is written "max", or as a huge number.
    const int64_t limit =
        leading_number(first_line(folder + (is_v2 ? "/memory.max" : "/memory.limit_in_bytes")));
    if (limit > 0 && (least == 0 || limit < least)) least = limit;
  }
  return least > 0 ? std::optional<size_t>(least) : std::nullopt;
}

std::optional<size_t> cache_bytes_of(const std::string& root, int cpu, int wanted_level) {
  const std::string size = first_line(cache_folder(root, cpu, wanted_level) + "/size");
  const int64_t kibibytes = leading_number(size);
  if (kibibytes <= 0 || !size.ends_with('K')) return std::nullopt;
  return static_cast<size_t>(kibibytes) << 10;
}

int cores_sharing_cache(const std::string& root, std::span<const int> cpus, int level) {
  const auto sharers_of = [&](int cpu) {
    return first_line(cache_folder(root, cpu, level) + "/shared_cpu_list");
  };
  const std::string own = sharers_of(cpus.front());
  if (own.empty()) return 1;
  std::vector<int> sharing;
  std::ranges::copy_if(cpus, std::back_inserter(sharing),
                       [&](int cpu) { return sharers_of(cpu) == own; });
  return physical_cores(root, sharing);
}

}  // namespace pellucid::system
