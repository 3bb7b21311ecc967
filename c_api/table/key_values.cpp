#include "c_api/table/key_values.h"

#include <utility>

namespace pellucid::c_api {

OrtKeyValuePairs::OrtKeyValuePairs(std::map<std::string, std::string> pairs)
    : entries(std::move(pairs)) {
  list();
}

void OrtKeyValuePairs::list() {
  keys.clear();
  values.clear();
  for (const auto& [key, value] : entries) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
}

const char* find_entry(const std::map<std::string, std::string>& entries, const char* key) {
  const auto found = key == nullptr ? entries.end() : entries.find(key);
  return found == entries.end() ? nullptr : found->second.c_str();
}

std::map<std::string, std::string> entries_of(const char* const* keys, const char* const* values,
                                              size_t count) {
  std::map<std::string, std::string> entries;
  for (size_t i = 0; i < count; ++i) {
    entries[text_of(array_of(keys, count)[i])] = text_of(array_of(values, count)[i]);
  }
  return entries;
}

void define_key_values(Table& table) {
  table.define_plain(
      "CreateKeyValuePairs", +[](OrtKeyValuePairs** out) noexcept { Created(out).emplace(); });
  table.define_release<OrtKeyValuePairs>("ReleaseKeyValuePairs");
  table.define_plain(
      "AddKeyValuePair", +[](OrtKeyValuePairs* pairs, const char* key, const char* value) noexcept {
        if (key == nullptr || *key == '\0' || value == nullptr) return;
        pairs->entries[key] = value;
        pairs->list();
      });
  table.define_plain(
      "RemoveKeyValuePair", +[](OrtKeyValuePairs* pairs, const char* key) noexcept {
        if (key != nullptr && pairs->entries.erase(key) != 0) pairs->list();
      });
  table.define_plain(
      "GetKeyValue", +[](const OrtKeyValuePairs* pairs, const char* key) noexcept {
        return find_entry(pairs->entries, key);
      });
  table.define_plain(
      "GetKeyValuePairs", +[](const OrtKeyValuePairs* pairs, const char* const** keys,
                              const char* const** values, size_t* count) noexcept {
        *keys = pairs->keys.data();
        *values = pairs->values.data();
        *count = pairs->keys.size();
      });
}

}  // namespace pellucid::c_api
