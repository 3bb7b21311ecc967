#include "c_api/table/table.h"

#include <algorithm>

#include "c_api/table/slots.h"
#include "core/fail.h"

namespace pellucid::c_api {
namespace {

OrtStatus* refuse(size_t slot) noexcept {
  try {
    if (slot >= kSlotNames.size()) {
      fail(ErrorKind::kUnsupported, "Pellucid does not implement function {} of OrtApi", slot);
    }
    fail(ErrorKind::kUnsupported, "Pellucid does not implement {}", kSlotNames[slot]);
  } catch (...) {
    return status_of_caught();
  }
}

// In C's calling conventions the caller clears the arguments, so these two serve any signature.

template <size_t kSlot>
OrtStatus* not_implemented() noexcept {
  return refuse(kSlot);
}

void* nothing() noexcept { return nullptr; }

template <size_t... kSlots>
std::array<Table::Slot, Table::kSize> stubs(std::index_sequence<kSlots...> /*slots*/) {
  return {reinterpret_cast<Table::Slot>(&not_implemented<kSlots>)...};
}

}  // namespace

void fail_on_null(std::string_view what) { fail(ErrorKind::kInvalidArgument, "{} is null", what); }

void fail_on_null_argument(std::string_view function, int position) {
  fail_on_null(fmt::format("argument {} of {}", position, function));
}

Table::Table() : slots_(stubs(std::make_index_sequence<kSize>())) {}

void Table::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) define_plain(name, &nothing);
}

Table::Slot& Table::at(std::string_view name) {
  const auto* found = std::ranges::find(kSlotNames, name);
  if (found == kSlotNames.end()) throw std::logic_error(fmt::format("there is no slot {}", name));
  return slots_[found - kSlotNames.begin()];
}

}  // namespace pellucid::c_api
