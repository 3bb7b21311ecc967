#pragma once

#include <map>
#include <string>
#include <vector>

#include "c_api/table/table.h"

namespace pellucid::c_api {

struct OrtKeyValuePairs {
  std::map<std::string, std::string> entries;
  /// What GetKeyValuePairs lends.
  std::vector<const char*> keys;
  std::vector<const char*> values;

  explicit OrtKeyValuePairs(std::map<std::string, std::string> pairs = {});
  OrtKeyValuePairs(const OrtKeyValuePairs&) = delete;
  OrtKeyValuePairs& operator=(const OrtKeyValuePairs&) = delete;

  /// To be called when `entries` has changed.
  void list();
};

/// The value in `entries`, or null.
const char* find_entry(const std::map<std::string, std::string>& entries, const char* key);

/// From a caller's two arrays.
std::map<std::string, std::string> entries_of(const char* const* keys, const char* const* values,
                                              size_t count);

void define_key_values(Table& table);

}  // namespace pellucid::c_api
