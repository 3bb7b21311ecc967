#pragma once

// Mistakes are found before minutes of work, not after them.

#include "graph/model.h"
#include "tools/quantize/quantize_model.h"
#include "tools/run/samples.h"

namespace pellucid::quantize {

void check_request(const Request& request);

/// Throws unless the output and the page have folders, and replace nothing that the request reads.
void check_targets(const Request& request, const Model& model, const Samples& samples);

}  // namespace pellucid::quantize
