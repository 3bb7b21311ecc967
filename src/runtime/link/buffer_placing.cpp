#include "runtime/link/buffer_placing.h"

#include <algorithm>
#include <numeric>

#include "core/tensor/shape.h"
#include "gpu/device/device.h"
#include "runtime/link/arena.h"

namespace pellucid {
namespace {

/// Beside the work on a large buffer, laying out the arena again takes no time.
size_t with_headroom(size_t bytes) { return bytes + std::min(bytes / 4, size_t{128} << 10); }

/// Positions that are too far apart would waste memory and cache.
bool suits_its_room(const Buffer& buffer) {
  return buffer.home != Buffer::Home::kArena ||
         (buffer.bytes <= buffer.room && buffer.room <= with_headroom(buffer.bytes));
}

/// Returns the arena's size.
size_t place_in_arena(std::span<Buffer> buffers, bool on_device) {
  const auto is_in_arena = [&](const Buffer& buffer) {
    return buffer.home == Buffer::Home::kArena && buffer.on_device == on_device;
  };
  // Blocks lie end to end, so their sizes decide their alignment.
  const int64_t granule = on_device ? gpu::kDeviceAlignment : 1;
  std::vector<Lifetime> blocks;
  std::vector<size_t> block_of(buffers.size());
  // A donor comes before its heir, also when it is a layout copy that was allocated later.
  std::vector<size_t> donors_first(buffers.size());
  std::iota(donors_first.begin(), donors_first.end(), 0);
  std::ranges::stable_partition(donors_first,
                                [&](size_t i) { return buffers[i].donor == Address::kNowhere; });
  for (const size_t i : donors_first) {
    Buffer& buffer = buffers[i];
    if (!is_in_arena(buffer)) continue;
    buffer.in_place = buffer.donor != Address::kNowhere && is_in_arena(buffers[buffer.donor]) &&
                      buffers[buffer.donor].last == buffer.first;
    if (buffer.in_place) {
      buffer.room = buffers[buffer.donor].room;
      block_of[i] = block_of[buffer.donor];
      blocks[block_of[i]].last = buffer.last;
      continue;
    }
    if (!suits_its_room(buffer)) {
      const bool creeps = buffer.bytes > buffer.room && buffer.bytes <= with_headroom(buffer.room);
      buffer.room = creeps ? with_headroom(buffer.bytes) : buffer.bytes;
    }
    block_of[i] = blocks.size();
    blocks.push_back(
        {static_cast<size_t>(round_up(buffer.room, granule)), buffer.first, buffer.last});
  }

  const ArenaLayout arena = lay_out_arena(blocks);
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (is_in_arena(buffers[i])) buffers[i].position = arena.offsets[block_of[i]];
  }
  return arena.bytes;
}

}  // namespace

void place_buffers(Plan& plan) {
  if (std::ranges::all_of(plan.buffers, suits_its_room)) return;
  plan.arena_bytes = place_in_arena(plan.buffers, false);
  if (plan.skeleton->uses_device) plan.device_arena_bytes = place_in_arena(plan.buffers, true);
}

}  // namespace pellucid
