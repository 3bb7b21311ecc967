#include "runtime/link/plan.h"

#include "graph/node_error.h"

namespace pellucid {

void PlacedAction::operator()(Frame frame) const {
  frame.buffers += first_address;
  try {
    (*action)(frame);
  } catch (const NodeError&) {
    throw;
  } catch (const Error& error) {
    if (node == nullptr) throw;
    throw NodeError(*node, error);
  }
}

void Plan::place(size_t part, const Fragment& fragment) {
  const Skeleton::Part& at = skeleton->parts[part];
  const auto slots = std::span(skeleton->slots).subspan(at.slot);
  fragments[part] = &fragment;
  auto step = fragment.steps.begin();
  for (size_t i = 0; i < fragment.actions.size(); ++i) {
    // The nodes of a shared fragment may be those of another layer.
    while (fragment.is_private && step->actions_end <= i) ++step;
    actions[at.action + i] = {&fragment.actions[i], fragment.is_private ? step->node : at.node,
                              buffers.size() + at.slot};
  }
  for (size_t i = fragment.imports; i < fragment.buffers.size(); ++i) {
    const Buffer& own = fragment.buffers[i];
    Buffer& buffer = buffers[slots[i]];
    buffer.bytes = own.bytes;
    buffer.constant = own.constant;
    buffer.data = own.data;
  }
  if (at.task->node != nullptr) return;

  Result& result = results[at.result];
  const Operand& operand = fragment.result;
  result.name = skeleton->names[skeleton->values[at.value]];
  result.operand = operand;
  result.operand.address.buffer = slots[operand.address.buffer];
  result.bytes = byte_size_of(operand.type, operand.size());
  result.exclusive =
      at.owns_buffer && fragment.buffers[operand.address.buffer].bytes == result.bytes;
}

void Plan::settle() {
  std::vector<std::shared_ptr<const Fragment>> owners;
  owners.reserve(fragments.size());
  for (const Fragment* fragment : fragments) owners.push_back(fragment->shared_from_this());
  settled = std::make_shared<const decltype(owners)>(std::move(owners));
  replaced.clear();
}

}  // namespace pellucid
