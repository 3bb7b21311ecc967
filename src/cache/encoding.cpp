#include "cache/encoding.h"

#include "core/fail.h"
#include "core/tensor/element_types.h"

namespace pellucid {

void Encoder::put(const Tensor& tensor) {
  put(tensor.type());
  if (tensor.type() == ElementType::kUndefined) return;
  put(tensor.shape());
  if (tensor.type() == ElementType::kString) {
    for (const std::string& text : tensor.values<std::string>()) put(text);
  } else if (kObjectTypes.contains(tensor.type())) {
    put(tensor.items());
  } else {
    const auto [known, is_new] =
        blob_numbers_.try_emplace({tensor.data(), tensor.byte_size()}, encoding_.blobs.size());
    put(known->second);
    if (is_new) encoding_.blobs.push_back({bytes_of(tensor), std::make_shared<Tensor>(tensor)});
  }
}

void Encoder::put(const std::shared_ptr<const CustomCall>& call) {
  if (call != nullptr) fail(ErrorKind::kUnsupported, "a custom operator cannot be cached");
}

void Decoder::get(Tensor& tensor) {
  const auto type = take<ElementType>();
  if (type == ElementType::kUndefined) return;
  auto shape = take<Shape>();
  if (type == ElementType::kString) {
    tensor = Tensor(type, std::move(shape));
    for (std::string& text : tensor.values<std::string>()) get(text);
  } else if (kObjectTypes.contains(type)) {
    auto items = take<std::vector<Tensor>>();
    tensor = type == ElementType::kSequence ? Tensor::sequence(std::move(items))
             : type == ElementType::kMap    ? Tensor::map(items.at(0), items.at(1))
                                            : Tensor::optional(items.empty() ? Tensor() : items[0]);
  } else {
    const Blob& blob = blobs_.at(take<size_t>());
    // Nothing writes to a constant.
    tensor = Tensor::view(type, std::move(shape), const_cast<char*>(blob.bytes.data()), blob.owner);
  }
}

void Decoder::get(Attributes& attributes) {
  for (Attribute& each : take<std::vector<Attribute>>()) {
    attributes.set(each.name, std::move(each.value));
  }
}

void Decoder::get(Subgraph& subgraph) {
  if (take<bool>()) subgraph = std::make_shared<const Graph>(take<Graph>());
}

std::string_view Decoder::take_bytes(size_t count) {
  if (count > rest_.size()) fail(ErrorKind::kInvalidFile, "an entry of the cache ends too soon");
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

}  // namespace pellucid
