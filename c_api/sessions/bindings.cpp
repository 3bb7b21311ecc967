#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "c_api/sessions/sessions.h"
#include "c_api/values/values.h"

namespace pellucid::c_api {
namespace {

/// Without terminators, one after the other.
void copy_names(const std::vector<std::string>& names, OrtAllocator& allocator, char*& characters,
                size_t*& lengths) {
  std::string joined;
  Allocated<size_t> sizes = allocate<size_t>(allocator, names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    joined += names[i];
    sizes.get()[i] = names[i].size();
  }
  characters = names.empty() ? nullptr : copy_text(joined, allocator);
  lengths = sizes.release();
}

OrtValue** share_values(const OrtIoBinding& binding, const std::vector<Value>& values,
                        OrtAllocator& allocator) {
  Allocated<OrtValue*> array = allocate<OrtValue*>(allocator, values.size());
  std::vector<std::unique_ptr<OrtValue>> made;
  made.reserve(values.size());
  const std::vector<std::string> names = binding.output_names();
  for (size_t i = 0; i < values.size(); ++i)
    made.push_back(OrtValue::output(values[i], names[i], binding.declared));
  std::ranges::transform(made, array.get(), [](auto& value) { return value.release(); });
  return array.release();
}

}  // namespace

void define_bindings(Table& table) {
  table.define("CreateIoBinding", [](const OrtSession& session, Created<OrtIoBinding> out) {
    out.emplace(*session.engine);
  });
  table.define_release<OrtIoBinding>("ReleaseIoBinding");
  table.define("BindInput",
               [](OrtIoBinding& binding, std::string_view name, const OrtValue& value) {
                 as_failure([&] { binding.bind_input(std::string(name), value.value); });
               });
  table.define("BindOutput",
               [](OrtIoBinding& binding, std::string_view name, const OrtValue& value) {
                 binding.bind_output(std::string(name), value.value);
               });
  table.define("BindOutputToDevice",
               [](OrtIoBinding& binding, std::string_view name, const OrtMemoryInfo& memory) {
                 binding.bind_output(std::string(name), memory.location());
               });
  table.define_plain(
      "ClearBoundInputs", +[](OrtIoBinding* binding) noexcept { binding->clear_inputs(); });
  table.define_plain(
      "ClearBoundOutputs", +[](OrtIoBinding* binding) noexcept { binding->clear_outputs(); });
  table.define_each({"SynchronizeBoundInputs", "SynchronizeBoundOutputs"},
                    [](const OrtIoBinding& binding) { binding.synchronize_devices(); });
  table.define("GetBoundOutputNames", [](const OrtIoBinding& binding, OrtAllocator& allocator,
                                         char*& characters, size_t*& lengths, size_t& count) {
    const std::vector<std::string> names = binding.output_names();
    copy_names(names, allocator, characters, lengths);
    count = names.size();
  });
  table.define("GetBoundOutputValues", [](const OrtIoBinding& binding, OrtAllocator& allocator,
                                          OrtValue**& out, size_t& count) {
    const std::vector<Value> values = binding.outputs();
    out = share_values(binding, values, allocator);
    count = values.size();
  });
}

}  // namespace pellucid::c_api
