#pragma once

// The whole public interface.
#include "pellucid/element_type.h"
#include "pellucid/error.h"
#include "pellucid/options.h"
#include "pellucid/session.h"
#include "pellucid/tensor.h"
#include "pellucid/value_info.h"
