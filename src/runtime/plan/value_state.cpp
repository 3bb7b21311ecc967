#include "runtime/plan/value_state.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <string_view>

namespace pellucid {
namespace {

/// The bytes of a known value that is small enough to be compared by them.
std::optional<std::string_view> small_content(const ValueState& state) {
  constexpr size_t kMostComparedBytes = 8192;
  const std::optional<Tensor>& value = state.fact.value;
  if (!value || kObjectTypes.contains(value->type()) || value->byte_size() > kMostComparedBytes) {
    return std::nullopt;
  }
  return std::string_view(reinterpret_cast<const char*>(value->data()), value->byte_size());
}

bool same_dims(const std::optional<Dims>& a, const std::optional<Dims>& b) {
  if (!a || !b) return !a && !b;
  return std::ranges::equal(
      *a, *b, [](Dim x, Dim y) { return x.same_as(y) || (x.is_unknown() && y.is_unknown()); });
}

bool same_form(const ValueState::Form& a, const ValueState::Form& b) {
  return a.operand == b.operand && a.home == b.home && a.on_device == b.on_device &&
         a.bytes == b.bytes && a.constant.identity() == b.constant.identity();
}

bool same_state(const ValueState& a, const ValueState& b) {
  const std::optional<std::string_view> content = small_content(a);
  return a.fact.type == b.fact.type && same_dims(a.fact.dims, b.fact.dims) &&
         same_dims(a.fact.elements, b.fact.elements) && a.fact.item == b.fact.item &&
         content == small_content(b) && (content || a.weight.identity() == b.weight.identity()) &&
         std::ranges::equal(a.forms, b.forms, same_form);
}

size_t hash_of(const ValueState& state) {
  const std::hash<const void*> hash_address;
  const std::optional<std::string_view> content = small_content(state);
  size_t hash =
      content ? std::hash<std::string_view>()(*content) : hash_address(state.weight.identity());
  hash = hash_with(hash, static_cast<size_t>(state.fact.type));
  for (const Dim dim : state.fact.dims.value()) hash = hash_with(hash, dim.number());
  for (const ValueState::Form& form : state.forms) {
    hash = hash_with(hash_with(hash, form.bytes), form.operand.address.byte_offset);
    hash = hash_with(hash, hash_address(form.constant.identity()));
    for (const int64_t stride : form.operand.strides) hash = hash_with(hash, stride);
  }
  return hash;
}

}  // namespace

SharedState ValueStates::intern(ValueState state) {
  const size_t hash = hash_of(state);
  SharedState found =
      states_.find(hash, [&](const ValueState& other) { return same_state(state, other); });
  if (found == nullptr) {
    found = std::make_shared<const ValueState>(std::move(state));
    states_.insert(hash, found);
  }
  return found;
}

SharedState ValueStates::of_known(const Weight& weight) {
  return intern(ValueState(fact_of(weight), weight));
}

SharedState ValueStates::of_argument(const Tensor& example, bool on_device) {
  ValueState state(Fact::of(example.type(), example.shape()));
  state.forms.push_back(
      {.operand = {Layout::dense(example.shape(), row_major(example.rank())), example.type()},
       .home = Buffer::Home::kArgument,
       .on_device = on_device,
       .bytes = byte_size_of(example.type(), element_count(example.shape()))});
  return intern(std::move(state));
}

Fact fact_of(const Weight& weight) {
  return Fact::of(weight.is_releasable() ? weight.placeholder() : weight.plain());
}

}  // namespace pellucid
