#include "tools/quantize/rewrite/form.h"

#include <string>

#include "core/fail.h"

namespace pellucid::quantize {

Form form_named(std::string_view name) {
  std::string names;
  for (const Form form : kForms) {
    if (kFormNames.at(index_of(form)) == name) return form;
    names.append(names.empty() ? "" : ", ") += kFormNames.at(index_of(form));
  }
  fail(ErrorKind::kInvalidArgument, "there is no form '{}' (forms: {})", name, names);
}

}  // namespace pellucid::quantize
