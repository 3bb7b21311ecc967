#pragma once

#include <memory>
#include <vector>

#include "c_api/custom/kernels.h"
#include "c_api/custom/overload.h"
#include "ops/custom/custom_operator.h"

namespace pellucid::c_api {

/// The OrtCustomOps of one name, as an operator of the engine.
class LibraryOperator final : public CustomOperator {
 public:
  LibraryOperator(std::vector<Overload> overloads, std::shared_ptr<const KernelHost> host)
      : overloads_(std::move(overloads)), host_(std::move(host)) {}

  std::vector<Fact> infer(const Node& node, Inputs<Fact> inputs,
                          std::span<const Fact> declared) const override;
  Kernel make_kernel(const Node& node, Inputs<Fact> inputs,
                     std::span<const Fact> outputs) const override;

 private:
  const Overload& overload_for(const Node& node, Inputs<Fact> inputs) const;

  std::vector<Overload> overloads_;
  std::shared_ptr<const KernelHost> host_;
};

}  // namespace pellucid::c_api
