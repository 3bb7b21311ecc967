#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "pellucid/tensor.h"

namespace pellucid {

/// What a caller gives beside a model's own bytes. The model keeps copies.
struct Supplements {
  struct Replacement {
    Tensor value;
    /// Whether it is an error that the model has no such initializer.
    bool is_required = false;
  };

  /// For the initializers of these names, whose external data is then not looked for.
  std::map<std::string, Replacement, std::less<>> initializers;
  /// The contents of external data files, by the names under which the model refers to them.
  std::map<std::string, std::string_view, std::less<>> files;
  /// Domains that the model may use without importing them.
  std::vector<std::string> domains;
  /// For a caller who may need only a checksum: large tensors are views of the stored bytes. They
  /// may be unaligned, and follow a change to the file.
  bool borrows = false;
};

}  // namespace pellucid
