// Multiplies in cuBLAS's own column-major terms, so as not to repeat the module's translation.

#include <cstring>

#include <cublasLt.h>

#include "gpu/simulator/device_memory.h"
#include "gpu/simulator/host_work.h"
#include "gpu/simulator/mocks/runtime.h"

using namespace pellucid;
using namespace pellucid::simulator;

namespace {

constexpr size_t kWorkspaceBytes = 512;

struct Library {};

struct Layout {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t leading = 0;
  int32_t batch = 1;
  int64_t batch_stride = 0;

  Layout transposed_if(int32_t operation) const {
    return operation == CUBLAS_OP_T ? Layout{columns, rows, leading, batch, batch_stride} : *this;
  }
  /// Of an element of the matrix after `operation`.
  int64_t offset(int64_t index, int64_t row, int64_t column,
                 int32_t operation = CUBLAS_OP_N) const {
    if (operation == CUBLAS_OP_T) std::swap(row, column);
    return index * batch_stride + column * leading + row;
  }
  bool fits(const void* start) const {
    return reinterpret_cast<uintptr_t>(start) % 16 == 0 &&
           is_on_device(start, (offset(batch - 1, rows - 1, columns - 1) + 1) * sizeof(float));
  }
};

struct Operation {
  bool in_tf32 = false;
  int32_t of_a = CUBLAS_OP_N;
  int32_t of_b = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const float* bias = nullptr;
};

struct Preference {
  uint64_t workspace_bytes = 0;
  uint32_t alignment = 256;
};

template <typename Work>
cublasStatus_t call(bool is_valid, const Work& work) {
  if (!is_valid) return CUBLAS_STATUS_INVALID_VALUE;
  if (is_due_to_fail()) return CUBLAS_STATUS_INTERNAL_ERROR;
  work();
  return CUBLAS_STATUS_SUCCESS;
}

template <typename Object, typename Handle>
cublasStatus_t unmake(Handle handle) {
  destroy<Object>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

template <typename Value>
cublasStatus_t assign(Value& attribute, const void* value, size_t bytes) {
  return call(bytes == sizeof(Value), [&] { attribute = *static_cast<const Value*>(value); });
}

/// D = epilogue(alpha op(A) op(B) + beta C)
struct Problem {
  Operation operation;
  Layout a;
  Layout b;
  Layout c;
  Layout d;

  bool is_consistent() const {
    const Layout left = a.transposed_if(operation.of_a);
    const Layout right = b.transposed_if(operation.of_b);
    return left.rows == d.rows && left.columns == right.rows && right.columns == d.columns &&
           c.rows == d.rows && c.columns == d.columns && a.batch == d.batch && b.batch == d.batch &&
           c.batch == d.batch;
  }

  float finished(float sum, int64_t row) const {
    if ((operation.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0) sum += operation.bias[row];
    if ((operation.epilogue & CUBLASLT_EPILOGUE_RELU) != 0) return sum > 0 ? sum : 0;
    if ((operation.epilogue & CUBLASLT_EPILOGUE_GELU) == 0) return sum;
    return gpu::Instruction{gpu::Operation::kGeluTanh}.apply(&sum);
  }

  void compute(float alpha, const float* left, const float* right, float beta, const float* addend,
               float* output) const {
    const auto rounded = [this](float value) { return operation.in_tf32 ? to_tf32(value) : value; };
    const int64_t depth = a.transposed_if(operation.of_a).columns;
    std::vector<float> sums;
    for (int64_t index = 0; index < d.batch; ++index) {
      for (int64_t column = 0; column < d.columns; ++column) {
        sums.assign(d.rows, 0);
        for (int64_t k = 0; k < depth; ++k) {
          const float factor = rounded(right[b.offset(index, k, column, operation.of_b)]);
          for (int64_t row = 0; row < d.rows; ++row) {
            sums[row] += rounded(left[a.offset(index, row, k, operation.of_a)]) * factor;
          }
        }
        for (int64_t row = 0; row < d.rows; ++row) {
          const float added = beta == 0 ? 0 : beta * addend[c.offset(index, row, column)];
          output[d.offset(index, row, column)] = finished(alpha * sums[row] + added, row);
        }
      }
    }
  }
};

template <typename... Layouts>
Problem problem_of(cublasLtMatmulDesc_t operation, Layouts... layouts) {
  return {object_of<Operation>(operation), object_of<Layout>(layouts)...};
}

}  // namespace

// NOLINTBEGIN(*-identifier-naming)

const char* cublasLtGetStatusString(cublasStatus_t status) {
  return status == CUBLAS_STATUS_INTERNAL_ERROR ? "a mock's failure" : "a wrong call";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* library) {
  return call(!is_recording(), [&] { create<Library>(library); });
}
cublasStatus_t cublasLtDestroy(cublasLtHandle_t library) { return unmake<Library>(library); }

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  const Layout made{static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading};
  return call(type == CUDA_R_32F && leading >= made.rows, [&] { create(layout, made); });
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return unmake<Layout>(layout);
}
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t handle,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, size_t bytes) {
  auto& layout = object_of<Layout>(handle);
  if (name == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT) return assign(layout.batch, value, bytes);
  if (name == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)
    return assign(layout.batch_stride, value, bytes);
  return CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation, cublasComputeType_t type,
                                        cudaDataType_t scale) {
  return call(scale == CUDA_R_32F,
              [&] { create(operation, Operation{type != CUBLAS_COMPUTE_32F}); });
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return unmake<Operation>(operation);
}
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t bytes) {
  auto& operation = object_of<Operation>(handle);
  if (name == CUBLASLT_MATMUL_DESC_TRANSA) return assign(operation.of_a, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_TRANSB) return assign(operation.of_b, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_EPILOGUE) return assign(operation.epilogue, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_BIAS_POINTER) return assign(operation.bias, value, bytes);
  return CUBLAS_STATUS_INVALID_VALUE;
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return call(true, [&] { create<Preference>(preference); });
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return unmake<Preference>(preference);
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, size_t bytes) {
  auto& preference = object_of<Preference>(handle);
  if (name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
    return assign(preference.workspace_bytes, value, bytes);
  return assign(preference.alignment, value, bytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*library*/,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int /*wanted*/,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* found) {
  return call(problem_of(operation, a, b, c, d).is_consistent(), [&] {
    *found = object_of<Preference>(preference).workspace_bytes >= kWorkspaceBytes ? 1 : 0;
    *results = {.workspaceSize = kWorkspaceBytes, .state = CUBLAS_STATUS_SUCCESS};
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*library*/, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* /*algorithm*/, void* workspace,
                              size_t bytes, cudaStream_t stream) {
  const Problem problem = problem_of(operation, a_layout, b_layout, c_layout, d_layout);
  const bool has_bias = (problem.operation.epilogue & CUBLASLT_EPILOGUE_BIAS) != 0;
  const bool is_valid = problem.is_consistent() && problem.a.fits(a) && problem.b.fits(b) &&
                        problem.c.fits(c) && problem.d.fits(d) &&
                        (!has_bias || Layout{problem.d.rows, 1}.fits(problem.operation.bias)) &&
                        bytes >= kWorkspaceBytes && is_on_device(workspace, bytes) &&
                        reinterpret_cast<uintptr_t>(workspace) % 256 == 0;
  const auto floats = [](const void* pointer) { return static_cast<const float*>(pointer); };
  return call(is_valid, [&] {
    stream_of(stream).push([=, scale = *floats(alpha), addend_scale = *floats(beta)] {
      std::memset(workspace, 0xFF, bytes);
      problem.compute(scale, floats(a), floats(b), addend_scale, floats(c), static_cast<float*>(d));
    });
  });
}

// NOLINTEND(*-identifier-naming)
