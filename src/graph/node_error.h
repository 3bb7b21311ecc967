#pragma once

#include "graph/node.h"
#include "pellucid/error.h"

namespace pellucid {

/// An error whose message begins with its node, so that no caller needs to name one again.
class NodeError : public Error {
 public:
  NodeError(const Node& node, const Error& cause)
      : Error(cause.kind(), node.label() + ": " + cause.what()) {}
};

}  // namespace pellucid
