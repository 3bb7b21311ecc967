#include <cstdint>
#include <exception>
#include <mutex>
#include <utility>

#include "c_api/custom/kernels.h"
#include "core/fail.h"
#include "core/tensor/shape.h"

namespace pellucid::c_api {
namespace {

using Context = OrtKernelContext;

/// Null for an output that the node leaves out.
OrtValue* output_of(Context& context, size_t index, Shape shape) {
  if (!context.info.node.has_output(index)) return nullptr;
  std::optional<OrtValue>& output = context.outputs[index];
  if (!output) {
    const ElementType type = context.info.output_types[index].tensor.type;
    if (type == ElementType::kUndefined) {
      fail(ErrorKind::kInvalidGraph,
           "neither the operator nor the model gives the type of output {}", index);
    }
    output.emplace(Value(Tensor(type, std::move(shape))));
  } else if (output->value.tensor().shape() != shape) {
    fail(ErrorKind::kRuntime, "output {} is {} already, and cannot become {}", index,
         output->value.description(), to_string(shape));
  }
  return &*output;
}

using Task = void (*)(void* user_data, size_t index);

void run_in_parallel(Threads threads, Task task, int64_t count, int64_t most_batches,
                     void* user_data) {
  std::once_flag first;
  std::exception_ptr failure;
  threads.for_ranges(count, most_batches > 0 ? ceil_div(count, most_batches) : 1,
                     [&](int64_t begin, int64_t end, int /*thread*/) {
                       try {
                         for (int64_t i = begin; i < end; ++i) task(user_data, i);
                       } catch (...) {
                         std::call_once(first, [&] { failure = std::current_exception(); });
                       }
                     });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

void define_kernel_context(Table& table) {
  table.define("KernelContext_GetInputCount",
               [](const Context& context, size_t& out) { out = context.inputs.size(); });
  table.define("KernelContext_GetOutputCount",
               [](const Context& context, size_t& out) { out = context.outputs.size(); });
  table.define("KernelContext_GetInput",
               [](const Context& context, size_t index, const OrtValue*& out) {
                 out = nullptr;
                 if (index >= context.inputs.size()) return;
                 if (const std::optional<OrtValue>& input = context.inputs[index]) out = &*input;
               });
  table.define("KernelContext_GetOutput",
               [](Context& context, size_t index, const int64_t* sizes, size_t rank,
                  OrtValue*& out) { out = output_of(context, index, shape_of(sizes, rank)); });
  table.define("KernelContext_ParallelFor", [](const Context& context, Task task, int64_t count,
                                               int64_t most_batches, void* user_data) {
    if (task == nullptr) fail_on_null("the function");
    run_in_parallel(context.info.host->threads, task, count, most_batches, user_data);
  });
  table.define("KernelContext_GetLogger", [](const Context& context, const OrtLogger*& out) {
    out = &context.info.host->logger;
  });
  table.define("KernelContext_GetAllocator",
               [](const Context& /*context*/, const OrtMemoryInfo& memory, OrtAllocator*& out) {
                 out = &allocator_for(memory);
               });
  table.define("KernelContext_GetScratchBuffer",
               [](const Context& /*context*/, const OrtMemoryInfo& memory, size_t bytes,
                  void*& out) { out = allocate_bytes(allocator_for(memory), bytes); });
  // Custom kernels run on the CPU, where there are no streams.
  table.define_each({"KernelContext_GetGPUComputeStream", "KernelContext_GetSyncStream"},
                    [](const Context& /*context*/, void*& out) { out = nullptr; });
}

}  // namespace pellucid::c_api
