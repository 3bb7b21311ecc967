#include "runtime/weights/weight.h"

#include <mutex>
#include <vector>

#include "core/system/memory.h"
#include "core/tensor/element_types.h"

namespace pellucid {
namespace {

/// Less is not worth a system call.
constexpr size_t kLeastReleasedBytes = size_t{64} << 10;

}  // namespace

struct Weight::Elements {
  explicit Elements(Tensor plain, bool surplus = false)
      : tensor(std::move(plain)), is_surplus(surplus) {}
  Elements(const Elements&) = delete;
  Elements& operator=(const Elements&) = delete;
  ~Elements() {
    if (!is_surplus) return;
    const ReturnPagesScope scope;
    tensor = {};
  }

  Tensor tensor;
  /// Whether a packed form has taken their place.
  bool is_surplus;
};

struct Weight::State {
  explicit State(Tensor plain)
      : type(plain.type()),
        shape(plain.shape()),
        size(plain.size()),
        is_releasable(!kObjectTypes.contains(type) && plain.byte_size() >= kLeastReleasedBytes),
        owned(std::make_shared<Elements>(std::move(plain))),
        resident(owned) {}

  /// Requires the lock.
  std::shared_ptr<Elements> elements() {
    if (auto found = resident.lock()) return found;
    auto restored = std::make_shared<Elements>(Tensor(type, shape), true);
    unpack(invertible.plain(), restored->tensor);
    resident = restored;
    return restored;
  }

  const ElementType type;
  const Shape shape;
  const int64_t size;
  const bool is_releasable;
  /// For a packed form, set before it is shared: its format, and the shape of its source.
  FormatKey format;
  Shape source_shape;

  std::mutex mutex;
  /// Null once `invertible` and `unpack` stand in for it.
  std::shared_ptr<Elements> owned;
  std::weak_ptr<Elements> resident;
  Weight invertible;
  std::function<void(const Tensor&, Tensor&)> unpack;
  std::vector<std::weak_ptr<State>> forms;
  std::vector<Weight> kept;
};

Weight::Weight(Tensor plain) : shape_(plain.shape()) {
  state_ = std::make_shared<State>(std::move(plain));
}

ElementType Weight::type() const { return state_->type; }

int64_t Weight::size() const { return state_->size; }

bool Weight::is_releasable() const { return state_->is_releasable; }

Weight Weight::reshaped(Shape shape) const {
  Weight other = *this;
  other.shape_ = placeholder().reshaped(std::move(shape)).shape();
  return other;
}

Tensor Weight::plain() const {
  const std::lock_guard lock(state_->mutex);
  return lend(state_->elements());
}

Tensor Weight::peek() const {
  const std::lock_guard lock(state_->mutex);
  std::shared_ptr<Elements> elements = state_->resident.lock();
  return elements != nullptr ? lend(std::move(elements)) : placeholder();
}

Weight Weight::packed(Packing packing) const {
  const std::lock_guard lock(state_->mutex);
  std::erase_if(state_->forms, [](const auto& form) { return form.expired(); });
  for (const std::weak_ptr<State>& each : state_->forms) {
    Weight form;
    form.state_ = each.lock();
    if (form && form.state_->source_shape == shape_ && form.state_->format == packing.format) {
      form.shape_ = form.state_->shape;
      return form;
    }
  }

  Weight form(packing.pack(lend(state_->elements())));
  form.state_->format = std::move(packing.format);
  form.state_->source_shape = shape_;
  state_->forms.push_back(form.state_);
  if (packing.is_kept) state_->kept.push_back(form);
  if (is_releasable() && packing.unpack && !state_->invertible) {
    state_->invertible = form;
    state_->unpack = std::move(packing.unpack);
    std::exchange(state_->owned, nullptr)->is_surplus = true;
  }
  return form;
}

Tensor Weight::lend(std::shared_ptr<Elements> elements) const {
  std::byte* const data = elements->tensor.data();
  using Owners = std::pair<std::shared_ptr<State>, std::shared_ptr<Elements>>;
  return Tensor::view(type(), shape_, data, std::make_shared<Owners>(state_, std::move(elements)));
}

}  // namespace pellucid
