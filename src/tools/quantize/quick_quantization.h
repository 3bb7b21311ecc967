#pragma once

#include <optional>
#include <span>

#include "core/threads/thread_pool.h"
#include "graph/model.h"
#include "pellucid/session.h"
#include "tools/quantize/rewrite/form.h"

namespace pellucid::quantize {

struct QuickQuantization {
  Form form = Form::kInt8;
  Model model;
};

/// Gives every layer that can take it the form that is usually fastest, with no search and no
/// regard for the error. Nothing if no layer can. `samples` calibrate it.
std::optional<QuickQuantization> quantize_quickly(Model flattened, std::span<const Feeds> samples,
                                                  Threads threads);

}  // namespace pellucid::quantize
