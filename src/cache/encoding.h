#pragma once

// Values as the cache holds them. Only the build that wrote an encoding ever reads it, so it has no
// versions, and follows the structs field by field.

#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "cache/fields.h"
#include "graph/graph.h"

namespace pellucid {

/// The elements of a tensor.
struct Blob {
  std::string_view bytes;
  std::shared_ptr<void> owner;
};

/// Of a tensor of numbers.
inline std::string_view bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), tensor.byte_size()};
}

struct Encoding {
  /// All but the tensors' elements.
  std::string structure;
  /// Tensors that share their elements share a blob.
  std::vector<Blob> blobs;
};

template <typename T, template <typename...> typename Template>
inline constexpr bool kIsInstance = false;
template <template <typename...> typename Template, typename... Arguments>
inline constexpr bool kIsInstance<Template<Arguments...>, Template> = true;

/// Any other type, such as a pointer, needs a specialization of put().
class Encoder {
 public:
  template <typename T>
  void put(const T& value) {
    if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
      encoding_.structure.append(reinterpret_cast<const char*>(&value), sizeof(T));
    } else if constexpr (std::is_convertible_v<T, std::string_view>) {
      put(value.size());
      encoding_.structure += value;
    } else if constexpr (std::ranges::range<T>) {
      put(value.size());
      for (const auto& item : value) put(item);
    } else if constexpr (kIsInstance<T, std::optional> || std::is_same_v<T, Subgraph>) {
      put(static_cast<bool>(value));
      if (value) put(*value);
    } else if constexpr (kIsInstance<T, std::variant>) {
      put(value.index());
      std::visit([this](const auto& held) { this->put(held); }, value);
    } else if constexpr (kIsInstance<T, std::tuple> || kIsInstance<T, std::pair>) {
      std::apply([&](const auto&... items) { (put(items), ...); }, value);
    } else {
      put(fields_of(value));
    }
  }
  void put(const Tensor& tensor);
  void put(const std::shared_ptr<const CustomCall>& call);

  Encoding finish() && { return std::move(encoding_); }

 private:
  Encoding encoding_;
  std::map<std::pair<const std::byte*, size_t>, size_t> blob_numbers_;
};

/// For an encoding that is known to be whole. Tensors are views of its blobs.
class Decoder {
 public:
  explicit Decoder(const Encoding& encoding) : rest_(encoding.structure), blobs_(encoding.blobs) {}

  template <typename T>
  T take() {
    T value{};
    get(value);
    return value;
  }

 private:
  template <typename T>
  void get(T& value) {
    if constexpr (std::is_arithmetic_v<T> || std::is_enum_v<T>) {
      const std::string_view bytes = take_bytes(sizeof(T));
      std::memcpy(&value, bytes.data(), bytes.size());
    } else if constexpr (std::is_same_v<T, std::string>) {
      value = take_bytes(take<size_t>());
    } else if constexpr (kIsInstance<T, std::vector>) {
      value.resize(take<size_t>());
      for (auto& item : value) get(item);
    } else if constexpr (kIsInstance<T, std::map>) {
      using Item = std::pair<typename T::key_type, typename T::mapped_type>;
      for (Item& item : take<std::vector<Item>>()) value.insert(std::move(item));
    } else if constexpr (kIsInstance<T, std::optional>) {
      if (take<bool>()) get(value.emplace());
    } else if constexpr (kIsInstance<T, std::variant>) {
      get_alternative(take<size_t>(), value);
    } else if constexpr (kIsInstance<T, std::pair>) {
      get(value.first);
      get(value.second);
    } else {
      std::apply([this](auto&... fields) { (this->get(fields), ...); }, fields_of(value));
    }
  }
  void get(Tensor& tensor);
  void get(Attributes& attributes);
  void get(Subgraph& subgraph);
  void get(std::shared_ptr<const CustomCall>& /*call*/) {}

  template <typename... Types>
  void get_alternative(size_t index, std::variant<Types...>& value) {
    size_t each = 0;
    ((each++ == index ? get(value.template emplace<Types>()) : void()), ...);
  }

  std::string_view take_bytes(size_t count);

  std::string_view rest_;
  const std::vector<Blob>& blobs_;
};

template <typename... Types>
Encoding encode(const Types&... values) {
  Encoder encoder;
  (encoder.put(values), ...);
  return std::move(encoder).finish();
}

}  // namespace pellucid
