#include "tools/generate/generation.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "core/fail.h"
#include "core/numeric/convert.h"
#include "core/tensor/shape.h"

namespace pellucid {
namespace {

/// As declared, with `length` for a free last axis and 1 for the other free ones.
Shape shape_for_length(const ValueInfo& input, int64_t length) {
  if (!input.shape) return {1, length};
  Shape shape;
  for (const Dimension& dimension : *input.shape) {
    const bool is_last = shape.size() + 1 == input.shape->size();
    shape.push_back(dimension.size.value_or(is_last ? length : 1));
  }
  return shape;
}

/// Each row has `value_at(0)`, `value_at(1)` and so on.
template <typename ValueAt>
Tensor counted_rows(const ValueInfo& input, int64_t length, const ValueAt& value_at) {
  Tensor tensor(ElementType::kInt64, shape_for_length(input, length));
  const int64_t width = tensor.rank() == 0 ? 1 : tensor.shape().back();
  int64_t index = 0;
  for (int64_t& value : tensor.values<int64_t>()) value = value_at(index++ % width);
  return convert(tensor, input.type);
}

Tensor values_of(const CountingInput& input, int64_t past, int64_t count) {
  const int64_t total = past + count;
  const auto single = [&](int64_t value) {
    return counted_rows(input.info, 1, [value](int64_t) { return value; });
  };
  switch (input.kind) {
    using enum CountingInput::Kind;
    case kMask:
      return counted_rows(input.info, total, [total](int64_t i) { return i < total ? 1 : 0; });
    case kPositions:
      return counted_rows(input.info, count, [past](int64_t i) { return past + i; });
    case kPastLength:
      return single(past);
    case kTotalLength:
      return single(total);
    case kLastPosition:
      return single(total - 1);
    case kHasPast:
      return single(past > 0 ? 1 : 0);
    case kLogitsToKeep:
      break;
  }
  return single(1);
}

/// A copy of the last vector along the last axis.
Tensor last_row(const Tensor& tensor) {
  if (tensor.rank() == 0 || tensor.size() == 0) {
    fail(ErrorKind::kRuntime, "cannot take a token from a tensor of shape {}",
         to_string(tensor.shape()));
  }
  Shape shape(tensor.rank(), 1);
  shape.back() = tensor.shape().back();
  Tensor row(tensor.type(), std::move(shape));
  std::memcpy(row.data(), tensor.data() + tensor.byte_size() - row.byte_size(), row.byte_size());
  return row;
}

}  // namespace

Generation::Generation(const LoadedDecoder& model)
    : model_(model), binding_(*model.engine), prompt_(model.prompt()) {
  for (const PreparedInput& input : model.setup.inputs) feed(input.name, input.tensor);
  binding_.bind_output("logits", kHost);
  for (const CacheInput& cache : model.decoder.caches) {
    Tensor& buffer = caches_.emplace_back();
    if (cache.kind != CacheInput::Kind::kShared) {
      binding_.bind_output(cache.present, kHost);
      continue;
    }
    Shape shape = cache.shape;
    shape[*cache.length_axis] = std::max(shape[*cache.length_axis], model.length.total());
    buffer = Value::zeros(cache.type, std::move(shape)).tensor();
    binding_.bind_output(cache.present, Value(buffer));
  }
}

Tick Generation::run_prompt() {
  for (size_t i = 0; i < caches_.size(); ++i) {
    const CacheInput& cache = model_.decoder.caches[i];
    if (cache.kind != CacheInput::Kind::kShared) {
      caches_[i] = Value::zeros(cache.type, cache.shape).tensor();
    }
  }
  length_ = 0;
  tokens_.clear();
  return run(prompt_, model_.length.prompt);
}

Tick Generation::run_step() { return run(next_token(), 1); }

size_t Generation::cache_bytes() const {
  size_t bytes = 0;
  for (size_t i = 0; i < caches_.size(); ++i) {
    const CacheInput& cache = model_.decoder.caches[i];
    const size_t whole = caches_[i].byte_size();
    bytes += cache.kind == CacheInput::Kind::kShared
                 ? whole / caches_[i].shape()[*cache.length_axis] * length_
                 : whole;
  }
  return bytes;
}

void Generation::feed(const std::string& name, const Tensor& tensor) {
  binding_.bind_input(name, Value(tensor));
  feeds_.insert_or_assign(name, tensor);
}

Tick Generation::run(const Tensor& tokens, int64_t count) {
  const Decoder& decoder = model_.decoder;
  feed(decoder.tokens.name, tokens);
  for (const CountingInput& input : decoder.counting) {
    feed(input.info.name, values_of(input, length_, count));
  }
  for (size_t i = 0; i < caches_.size(); ++i) feed(decoder.caches[i].past, caches_[i]);

  const Tick start = now();
  binding_.run(*model_.engine);
  const Tick time = std::max<Tick>(now() - start, 1);

  const std::vector<Value> outputs = binding_.outputs();
  const std::vector<double> logits = to_doubles(last_row(outputs.front().tensor()));
  tokens_.push_back(std::ranges::max_element(logits) - logits.begin());
  for (size_t i = 0; i < caches_.size(); ++i) {
    if (length_ == 0 || decoder.caches[i].kind == CacheInput::Kind::kFedBack) {
      caches_[i] = outputs[i + 1].tensor();
    }
  }
  length_ += count;
  return time;
}

Tensor Generation::next_token() const {
  // The table of embeddings is in another file, and the time does not depend on the values.
  if (model_.decoder.takes_embeddings()) return last_row(prompt_);
  return convert(Tensor::of<int64_t>({1, 1}, {tokens_.back()}), prompt_.type());
}

}  // namespace pellucid
