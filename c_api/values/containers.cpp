#include <map>
#include <string>
#include <vector>

#include "c_api/values/types.h"
#include "c_api/values/values.h"
#include "core/fail.h"
#include "core/tensor/element_types.h"

namespace pellucid::c_api {
namespace {

/// The positions of the keys in their order, each key once.
template <typename Key>
std::vector<int64_t> sorted_positions(std::span<const Key> keys) {
  std::map<Key, int64_t> first;
  for (int64_t i = 0; i < std::ssize(keys); ++i) first.try_emplace(keys[i], i);
  std::vector<int64_t> positions;
  positions.reserve(first.size());
  for (const auto& [key, position] : first) positions.push_back(position);
  return positions;
}

/// A map's keys (0) or values (1). Callers know onnxruntime's maps as sorted.
Tensor column_of(const Tensor& map, size_t column) {
  const Tensor& keys = map.items()[0];
  const Tensor& source = map.items()[column];
  const std::vector<int64_t> positions = keys.type() == ElementType::kString
                                             ? sorted_positions(keys.values<std::string>())
                                             : sorted_positions(keys.values<int64_t>());
  Tensor result(source.type(), {std::ssize(positions)});
  visit_storage(source.type(), [&]<typename T>(const T&) {
    T* out = reinterpret_cast<T*>(result.data());
    for (const int64_t position : positions)
      *out++ = reinterpret_cast<const T*>(source.data())[position];
  });
  return result;
}

std::span<const Tensor> items_of(const OrtValue& container) {
  if (container.value.is_tensor() || !container.value.has_value()) {
    throw Failure(container.value.description() + " is neither a sequence nor a map");
  }
  return container.value.content().items();
}

OrtValue item_of(const OrtValue& container, int index, OrtAllocator& allocator) {
  const std::span<const Tensor> items = items_of(container);
  if (index < 0 || index >= std::ssize(items)) {
    throw Failure(
        fmt::format("{} of {} has no item {}", container.value.description(), items.size(), index));
  }
  const Tensor& whole = container.value.content();
  const Tensor item = whole.type() == ElementType::kMap ? column_of(whole, index) : items[index];
  return kContainers.contains(item.type()) ? OrtValue(Value(item)) : copy_tensor(allocator, item);
}

Tensor map_of(const std::vector<Tensor>& items) {
  const auto is_list = [](const Tensor& item) {
    return item.rank() <= 1 && !kContainers.contains(item.type());
  };
  if (items.size() != 2 || !is_list(items[0]) || !is_list(items[1]) ||
      items[0].size() != items[1].size()) {
    throw Failure("a map is made of two vectors of one length: its keys and its values");
  }
  if (items[0].type() != ElementType::kInt64 && items[0].type() != ElementType::kString) {
    throw Failure(
        fmt::format("a map's keys are int64 or strings, not {}", name_of(items[0].type())));
  }
  const Tensor given =
      Tensor::map(items[0].reshaped({items[0].size()}), items[1].reshaped({items[1].size()}));
  return Tensor::map(column_of(given, 0), column_of(given, 1));
}

Tensor sequence_of(std::vector<Tensor> items) {
  if (items.empty()) throw Failure("a sequence is made of at least one value");
  for (const Tensor& item : items) {
    if (item.type() == ElementType::kSequence) throw Failure("a sequence cannot hold sequences");
    if (item.type() != items[0].type()) {
      throw Failure(fmt::format("a sequence cannot hold both {} and {}", name_of(items[0].type()),
                                name_of(item.type())));
    }
  }
  return Tensor::sequence(std::move(items));
}

}  // namespace

void define_containers(Table& table) {
  table.define("CreateValue", [](const OrtValue* const* values, size_t count, OnnxType kind,
                                 Created<OrtValue> out) {
    if (kind != OnnxType::kMap && kind != OnnxType::kSequence)
      throw Failure("CreateValue makes only sequences and maps");
    std::vector<Tensor> items;
    for (const OrtValue* value : array_of(values, count))
      items.push_back(entry_of(value).value.copy_to_host());
    out.emplace(Value(kind == OnnxType::kMap ? map_of(items) : sequence_of(std::move(items))));
  });
  table.define("GetValueCount",
               [](const OrtValue& container, size_t& out) { out = items_of(container).size(); });
  table.define("GetValue",
               [](const OrtValue& container, int index, OrtAllocator& allocator,
                  Created<OrtValue> out) { out.emplace(item_of(container, index, allocator)); });
}

}  // namespace pellucid::c_api
