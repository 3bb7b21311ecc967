#include "ops/shapes/container_facts.h"

#include <algorithm>

#include "core/fail.h"
#include "core/tensor/element_types.h"

namespace pellucid {
namespace {

/// Only the item of an empty container lists its elements, of which there are none.
bool is_empty(const Fact& container) { return container.item && container.item->elements; }

}  // namespace

Fact empty_container(ElementType type, ElementType item_type) {
  const Fact item{.type = item_type, .elements = Dims()};
  return {.type = type, .dims = Dims(), .item = std::make_shared<const Fact>(item)};
}

Fact item_of(const Fact& container) { return container.item ? form_of(*container.item) : Fact{}; }

Fact form_of(const Fact& fact) { return {.type = fact.type, .dims = fact.dims, .item = fact.item}; }

Fact types_of(const Fact& fact) {
  if (!kContainers.contains(fact.type)) return {.type = fact.type};
  return Fact::container(fact.type, types_of(item_of(fact)));
}

Fact either(const Fact& a, const Fact& b, std::string_view what) {
  const bool both_typed = a.type != ElementType::kUndefined && b.type != ElementType::kUndefined;
  if (both_typed && a.type != b.type) {
    fail(ErrorKind::kInvalidGraph, "{} different types: {} and {}", what, name_of(a.type),
         name_of(b.type));
  }
  Fact result{.type = a.type == ElementType::kUndefined ? b.type : a.type};
  if (a.dims && b.dims && a.rank() == b.rank()) {
    Dims dims(a.rank());
    std::ranges::transform(*a.dims, *b.dims, dims.begin(),
                           [](Dim x, Dim y) { return x.same_as(y) ? x : Dim(); });
    result.dims = std::move(dims);
  }
  if (a.item && b.item) {
    const auto common = std::make_shared<const Fact>(either(*a.item, *b.item, what));
    result.item = is_empty(a) ? b.item : is_empty(b) ? a.item : common;
  }
  return result;
}

bool same_form(const Fact& a, const Fact& b) {
  const auto alike = [](Dim x, Dim y) { return x.is_unknown() ? y.is_unknown() : x.same_as(y); };
  if (a.type != b.type || a.dims.has_value() != b.dims.has_value()) return false;
  if (a.dims && !std::ranges::equal(*a.dims, *b.dims, alike)) return false;
  if (!a.item && !b.item) return true;
  return is_empty(a) == is_empty(b) && same_form(item_of(a), item_of(b));
}

}  // namespace pellucid
