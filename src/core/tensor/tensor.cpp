#include "pellucid/tensor.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <string>

#include "core/fail.h"
#include "core/system/memory.h"
#include "core/system/memory_budget.h"
#include "core/tensor/containers.h"
#include "core/tensor/element_types.h"
#include "core/tensor/shape.h"
#include "core/tensor/string_memory.h"

namespace pellucid {
namespace {

/// What a container takes for an item. The elements are shared.
size_t place_bytes(const Tensor& item) {
  constexpr size_t kBookkeeping = 32;
  return sizeof(Tensor) + kBookkeeping + item.shape().size() * sizeof(int64_t);
}

struct Strings {
  explicit Strings(size_t count) : reservation(count, sizeof(std::string)), items(count) {}

  Reservation reservation;
  std::vector<std::string> items;
};

/// Room for a sequence that grows. It and its forerunners each see their own first places.
struct Places {
  Reservation reservation;
  std::vector<Tensor> items;
  std::atomic<size_t> taken = 0;
};

class LazyMaps {
 public:
  explicit LazyMaps(MapTable table) : table_(std::move(table)) {}

  const MapTable& table() const { return table_; }

  std::span<const Tensor> items() {
    const std::lock_guard lock(mutex_);
    if (sequence_.type() == ElementType::kUndefined) sequence_ = Tensor::sequence(make_maps());
    return sequence_.items();
  }

 private:
  std::vector<Tensor> make_maps() const {
    const Tensor& keys = table_.keys;
    const auto values = std::make_shared<Tensor>(table_.values);
    std::vector<Tensor> maps;
    maps.reserve(values->size() / keys.size());
    for (int64_t start = 0; start < values->size(); start += keys.size()) {
      std::byte* row = values->data() + byte_size_of(values->type(), start);
      maps.push_back(Tensor::map(keys, Tensor::view(values->type(), keys.shape(), row, values)));
    }
    return maps;
  }

  MapTable table_;
  std::mutex mutex_;
  Tensor sequence_;
};

/// What a container's data points to: items of its own, `maps`, or the first `count` of `shared`.
struct Content {
  std::vector<Tensor> own;
  std::unique_ptr<LazyMaps> maps;
  std::shared_ptr<Places> shared;
  size_t count = 0;
  Reservation reservation;
};

Tensor holding(ElementType type, Content content) {
  const auto held = std::make_shared<Content>(std::move(content));
  return Tensor::view(type, {}, held.get(), held);
}

}  // namespace

Tensor appended(const Tensor& sequence, Tensor item) {
  const std::span<const Tensor> items = sequence.items();
  const size_t count = items.size();
  std::shared_ptr<Places> places = reinterpret_cast<const Content*>(sequence.data())->shared;
  // Only the first to append to a sequence gets the place after it.
  size_t expected = count;
  if (places == nullptr || count == places->items.size() ||
      !places->taken.compare_exchange_strong(expected, count + 1)) {
    places = std::make_shared<Places>();
    places->reservation.add(2 * count + 1, place_bytes(item));
    places->items.resize(2 * count + 1);
    std::ranges::copy(items, places->items.begin());
    places->taken = count + 1;
  }
  places->items[count] = std::move(item);
  return holding(ElementType::kSequence, {.shared = std::move(places), .count = count + 1});
}

Tensor sequence_of_maps(MapTable table) {
  return holding(ElementType::kSequence, {.maps = std::make_unique<LazyMaps>(std::move(table))});
}

const MapTable* map_table_in(const Tensor& value) {
  if (value.type() != ElementType::kSequence) return nullptr;
  const Content& content = *reinterpret_cast<const Content*>(value.data());
  return content.maps == nullptr ? nullptr : &content.maps->table();
}

Tensor::Tensor(ElementType type, Shape shape)
    : type_(type), shape_(std::move(shape)), size_(element_count(shape_)) {
  if (kContainers.contains(type)) {
    fail(ErrorKind::kInvalidArgument, "a {} is made from its items, not from a shape",
         name_of(type));
  }
  if (type == ElementType::kString) {
    auto strings = std::make_shared<Strings>(size_);
    data_ = reinterpret_cast<std::byte*>(strings->items.data());
    owner_ = std::move(strings);
  } else {
    auto memory = allocate(byte_size());
    data_ = memory.get();
    owner_ = std::move(memory);
  }
}

Tensor Tensor::view(ElementType type, Shape shape, void* data, std::shared_ptr<void> owner) {
  Tensor tensor;
  tensor.type_ = type;
  tensor.size_ = element_count(shape);
  tensor.shape_ = std::move(shape);
  tensor.data_ = static_cast<std::byte*>(data);
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::container(ElementType type, std::vector<Tensor> items) {
  size_t bytes = sizeof(Content);
  for (const Tensor& item : items) bytes += place_bytes(item);
  return holding(type, {.own = std::move(items), .reservation = Reservation(bytes)});
}

Tensor Tensor::sequence(std::vector<Tensor> items) {
  return container(ElementType::kSequence, std::move(items));
}

Tensor Tensor::optional(Tensor item) {
  if (item.type() == ElementType::kUndefined) return container(ElementType::kOptional, {});
  return container(ElementType::kOptional, {std::move(item)});
}

Tensor Tensor::map(Tensor keys, Tensor values) {
  values.require_size(keys.size());
  return container(ElementType::kMap, {std::move(keys), std::move(values)});
}

std::span<const Tensor> Tensor::items() const {
  if (!kContainers.contains(type_)) {
    fail(ErrorKind::kInvalidArgument,
         "expected a sequence, an optional or a map, got a tensor of {}", name_of(type_));
  }
  const Content& content = *reinterpret_cast<const Content*>(data_);
  if (content.maps != nullptr) return content.maps->items();
  if (content.shared == nullptr) return content.own;
  return {content.shared->items.data(), content.count};
}

size_t Tensor::byte_size() const { return byte_size_of(type_, size_); }

Tensor Tensor::reshaped(Shape shape) const {
  Tensor result = view(type_, std::move(shape), data_, owner_);
  result.require_size(size_);
  return result;
}

Tensor Tensor::clone() const {
  if (type_ == ElementType::kUndefined) return {};
  if (const MapTable* table = map_table_in(*this)) {
    return sequence_of_maps({table->keys.clone(), table->values.clone()});
  }
  if (kContainers.contains(type_)) {
    std::vector<Tensor> copies(items().size());
    std::ranges::transform(items(), copies.begin(), &Tensor::clone);
    return container(type_, std::move(copies));
  }
  Tensor copy(type_, shape_);
  if (type_ == ElementType::kString) {
    Reservation characters(character_count(*this));
    std::ranges::copy(values<std::string>(), copy.values<std::string>().begin());
    return with_reservation(std::move(copy), std::move(characters));
  }
  std::copy_n(data_, byte_size(), copy.data_);
  return copy;
}

void Tensor::require_type(ElementType type) const {
  if (type != type_) {
    fail(ErrorKind::kInvalidArgument, "expected a tensor of {}, got one of {}", name_of(type),
         name_of(type_));
  }
}

void Tensor::require_size(size_t size) const {
  if (size != static_cast<size_t>(size_)) {
    fail(ErrorKind::kInvalidArgument, "shape {} holds {} elements, not {}", to_string(shape_),
         size_, size);
  }
}

}  // namespace pellucid
