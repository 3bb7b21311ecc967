#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "core/system/system.h"

namespace pellucid {

/// The files that hold a model's external data. Each is mapped once, when first asked for.
/// A model names them itself, so none outside its folder is ever opened.
class ExternalData {
 public:
  /// With `folder` empty, all external data is refused.
  explicit ExternalData(std::string folder = "") : folder_(std::move(folder)) {}

  static ExternalData beside(const std::string& model_path);

  /// The whole file that a tensor's `location` names, valid for as long as this object.
  const system::MappedFile& file(std::string_view location);

  /// The real paths of the files asked for so far.
  std::vector<std::string> paths() const;

 private:
  std::string resolve(std::string_view location) const;

  std::string folder_;
  /// Where the model's file really lies. A download cache keeps a model and its data in one folder
  /// of blobs, and links to both from the folder that the user sees.
  std::string real_folder_;
  std::unordered_map<std::string, system::MappedFile> files_by_real_path_;
  std::unordered_map<std::string, const system::MappedFile*> files_by_location_;
};

}  // namespace pellucid
