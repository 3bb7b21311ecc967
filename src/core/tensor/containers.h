#pragma once

#include "pellucid/tensor.h"

namespace pellucid {

/// `sequence` with `item` after its last, in amortised constant time. `sequence` stays as it is.
Tensor appended(const Tensor& sequence, Tensor item);

/// Maps that have the same keys, as a classifier's have.
struct MapTable {
  Tensor keys;
  /// A row for each map.
  Tensor values;
};

/// A sequence that makes its maps only when items() is first called. There must be a key.
Tensor sequence_of_maps(MapTable table);
/// Null unless the value came from sequence_of_maps().
const MapTable* map_table_in(const Tensor& value);

}  // namespace pellucid
