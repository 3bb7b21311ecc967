#include "runtime/weights/weight_cache.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <unordered_set>
#include <utility>
#include <vector>

#include "core/system/memory_budget.h"
#include "core/system/system.h"
#include "graph/subgraphs.h"

namespace pellucid {
namespace {

/// Less is not worth a system call.
constexpr size_t kLeastDroppedBytes = size_t{64} << 10;

/// Planning reads the large inputs of these only to pack or to embed them.
constexpr auto kProducts = std::to_array<std::string_view>(
    {"Conv", "ConvTranspose", "GRU", "Gemm", "LSTM", "MatMul", "RNN"});

/// Goes by names alone, so a name that several subgraphs use counts for all of them.
struct Readers {
  void visit(const Graph& graph) {
    for (const Initializer& initializer : graph.initializers) initializers.push_back(&initializer);
    for (const Declaration& output : graph.outputs) read_by_others.insert(output.name);
    for (const Node& node : graph.nodes) visit(node);
  }

  void visit(const Node& node) {
    for (const Node& member : node.body) visit(member);
    if (node.is_fused() || std::ranges::count(kProducts, node.op_type) != 0) return;
    read_by_others.insert(node.inputs.begin(), node.inputs.end());
    for_each_subgraph(node, [this](const Graph& subgraph) { visit(subgraph); });
  }

  std::vector<const Initializer*> initializers;
  std::unordered_set<std::string_view> read_by_others;
};

void restore_for_good(Tensor& plain, std::function<void(Tensor&)>& restore) {
  if (!restore) return;
  require_room(plain.byte_size());
  std::exchange(restore, nullptr)(plain);
}

}  // namespace

void WeightCache::allow_dropping(const Graph& graph) {
  Readers readers;
  readers.visit(graph);
  const std::lock_guard lock(mutex_);
  for (const Initializer* weight : readers.initializers) {
    if (weight->value.byte_size() >= kLeastDroppedBytes) {
      droppable_[weight->value.data()].plain = weight->value;
    }
  }
  // In a loop of its own, since initializers may share their elements.
  for (const Initializer* weight : readers.initializers) {
    if (readers.read_by_others.contains(weight->name)) droppable_.erase(weight->value.data());
  }
}

std::shared_ptr<const Tensor> WeightCache::get(const Tensor& weight, Packing packing) {
  const std::lock_guard lock(mutex_);
  if (forms_.size() >= sweep_at_) {
    std::erase_if(forms_, [](const auto& entry) { return entry.second.expired(); });
    sweep_at_ = 2 * forms_.size() + 64;
  }
  std::weak_ptr<const Tensor>& entry =
      forms_[{weight.data(), weight.shape(), std::move(packing.name)}];
  if (auto form = entry.lock()) return form;

  const auto found = droppable_.find(weight.data());
  Droppable* const droppable = found == droppable_.end() ? nullptr : &found->second;
  if (droppable != nullptr && droppable->restore) droppable->restore(droppable->plain);

  // Holding the weight keeps its address, which is the key, from being reused.
  const auto both = std::make_shared<std::pair<Tensor, Tensor>>(weight, packing.pack());
  std::shared_ptr<const Tensor> form(both, &both->second);
  entry = form;

  if (droppable == nullptr) return form;
  if (!droppable->restore && packing.unpack) {
    // The plain form does not count as held until it is kept again.
    auto refund = std::make_shared<Reservation>(Reservation::refund(droppable->plain.byte_size()));
    droppable->restore = [form, refund = std::move(refund), unpack = std::move(packing.unpack)](
                             Tensor& plain) { unpack(*form, plain); };
  }
  if (droppable->restore) system::discard({droppable->plain.data(), droppable->plain.byte_size()});
  return form;
}

void WeightCache::keep(const Tensor& weight) {
  const std::lock_guard lock(mutex_);
  const auto found = droppable_.find(weight.data());
  if (found == droppable_.end()) return;
  restore_for_good(found->second.plain, found->second.restore);
  droppable_.erase(found);
}

void WeightCache::keep_all() {
  const std::lock_guard lock(mutex_);
  for (auto& [address, weight] : droppable_) restore_for_good(weight.plain, weight.restore);
  droppable_.clear();
}

}  // namespace pellucid
