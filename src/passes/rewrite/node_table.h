#pragma once

#include <string>
#include <type_traits>
#include <unordered_map>

#include "passes/rewrite/graph_editor.h"

namespace pellucid {

/// Bytes that are equal only for equal sequences of parts.
class Key {
 public:
  template <typename T>
  void add(const T& part) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      bytes_.append(reinterpret_cast<const char*>(&part), sizeof(part));
    } else {
      add(part.size());
      for (const auto& item : part) add(item);
    }
  }

  void add(const Tensor& tensor) {
    add(tensor.type());
    add(tensor.shape());
    bytes_.append(reinterpret_cast<const char*>(tensor.data()), tensor.byte_size());
  }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

/// The nodes seen so far, under keys that say what they compute.
class NodeTable {
 public:
  /// Removes `node` in favour of an earlier one with the same key, or else remembers it.
  bool merge(GraphEditor& graph, const Node& node, const Key& key) {
    const Node*& earlier = nodes_[key.bytes()];
    // An earlier merge may have left that node unused, and so removed it.
    if (earlier != nullptr && graph.producer(earlier->outputs[0]) == earlier) {
      return graph.merge(node, *earlier);
    }
    earlier = &node;
    return false;
  }

 private:
  std::unordered_map<std::string, const Node*> nodes_;
};

}  // namespace pellucid
