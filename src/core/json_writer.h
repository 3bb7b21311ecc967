#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace pellucid {

/// Appends one JSON value to a string, through RapidJSON. Whatever the values, the result is valid:
/// text is escaped, bytes that are not UTF-8 become U+FFFD, and other than finite numbers "NaN",
/// "Infinity" and "-Infinity".
class JsonWriter {
 public:
  /// The outermost `indented_levels` of containers have a line for each member.
  explicit JsonWriter(std::string& out, size_t indented_levels = 0);
  ~JsonWriter();

  /// `fill()` writes the members.
  template <typename Fill>
  void object(const Fill& fill) {
    open(Container::kObject);
    fill();
    close(Container::kObject);
  }
  /// `write(item)` writes one value for each item.
  template <typename Items, typename Write>
  void array(const Items& items, const Write& write) {
    open(Container::kArray);
    for (const auto& item : items) write(item);
    close(Container::kArray);
  }
  template <typename Items>
  void array(const Items& items) {
    array(items, [this](const auto& item) { this->value(item); });
  }

  /// Names the next value.
  JsonWriter& key(std::string_view name);

  void value(std::string_view text);
  void value(float number);
  void value(double number);
  template <std::integral T>
  void value(T number) {
    if constexpr (std::same_as<T, bool>) {
      literal(number ? "true" : "false");
    } else {
      literal(std::to_string(number));
    }
  }
  void null() { literal("null"); }
  /// `count` / 1000 with three decimals, exactly.
  void thousandths(int64_t count);

 private:
  enum class Container { kObject, kArray };
  struct Writers;

  void open(Container container);
  void close(Container container);
  void literal(std::string_view text);

  std::unique_ptr<Writers> writers_;
};

}  // namespace pellucid
