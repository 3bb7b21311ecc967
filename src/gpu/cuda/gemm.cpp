// cuBLAS is column-major, and a row-major matrix is the column-major form of its transpose. So it
// is asked for output^T = weights^T data^T, whose rows are the columns that a bias runs along.

#include "gpu/cuda/gemm.h"

#include <cstdint>

namespace pellucid::cuda {
namespace {

/// What NVIDIA recommends for Hopper. A plan's arena holds only what the algorithm asks for.
constexpr uint64_t kMostWorkspaceBytes = uint64_t{32} << 20;

using Layout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;
using Operation = Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy>;
using Preference = Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy>;

/// `Value` is named at each call, since every attribute has a type of its own.
template <typename Value>
void set(const Layout& layout, cublasLtMatrixLayoutAttribute_t name,
         std::type_identity_t<Value> value) {
  check(cublasLtMatrixLayoutSetAttribute(layout.get(), name, &value, sizeof(Value)),
        "cublasLtMatrixLayoutSetAttribute");
}

template <typename Value>
void set(const Operation& operation, cublasLtMatmulDescAttributes_t name,
         std::type_identity_t<Value> value) {
  check(cublasLtMatmulDescSetAttribute(operation.get(), name, static_cast<const void*>(&value),
                                       sizeof(Value)),
        "cublasLtMatmulDescSetAttribute");
}

template <typename Value>
void set(const Preference& preference, cublasLtMatmulPreferenceAttributes_t name,
         std::type_identity_t<Value> value) {
  check(cublasLtMatmulPreferenceSetAttribute(preference.get(), name, &value, sizeof(Value)),
        "cublasLtMatmulPreferenceSetAttribute");
}

/// Of `batch` matrices of rows x columns, as they are stored.
Layout layout_of(const gpu::Matrices& matrices, int64_t batch, int64_t rows, int64_t columns) {
  const int64_t contiguous = matrices.is_by_columns ? rows : columns;
  const int64_t strided = matrices.is_by_columns ? columns : rows;
  auto layout = make<Layout>("cublasLtMatrixLayoutCreate", cublasLtMatrixLayoutCreate, CUDA_R_32F,
                             contiguous, strided, matrices.stride);
  if (batch > 1) {
    set<int32_t>(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(batch));
    set<int64_t>(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrices.batch_stride);
  }
  return layout;
}

cublasLtEpilogue_t epilogue_of(const gpu::Epilogue& epilogue) {
  if (epilogue.activation == gpu::Activation::kGeluTanh) {
    return epilogue.has_bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
  }
  return epilogue.has_bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

class Call final : public gpu::Routine {
 public:
  Call(cublasLtHandle_t library, const gpu::Gemm& work)
      : library_(library),
        work_(work),
        weights_(layout_of(work.weights, work.batch, work.depth, work.columns)),
        data_(layout_of(work.data, work.batch, work.rows, work.depth)),
        output_(layout_of({work.columns, false, work.rows * work.columns}, work.batch, work.rows,
                          work.columns)) {}

  /// False when there is none.
  bool choose_algorithm() {
    const auto preference =
        make<Preference>("cublasLtMatmulPreferenceCreate", cublasLtMatmulPreferenceCreate);
    set<uint64_t>(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostWorkspaceBytes);
    for (const auto operand :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      set<uint32_t>(preference, operand, gpu::kLibraryAlignment);
    }
    // NOLINTNEXTLINE(*-no-int-to-ptr): the heuristic takes the bias's alignment from its address.
    const Operation described = operation(reinterpret_cast<const void*>(gpu::kLibraryAlignment));
    int found = 0;
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        library_, described.get(), weights_.get(), data_.get(), output_.get(), output_.get(),
        preference.get(), 1, &choice_, &found);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
    check(status, "cublasLtMatmulAlgoGetHeuristic");
    return found > 0 && choice_.state == CUBLAS_STATUS_SUCCESS;
  }

  size_t workspace_bytes() const override { return choice_.workspaceSize; }

  void enqueue(gpu::Stream& given, const gpu::Pointers& at) const override {
    const Stream& stream = Stream::of(given);
    const DeviceScope scope(stream.device());
    const bool adds = work_.epilogue.has_residual;
    const float beta = adds ? work_.beta : 0;
    check(cublasLtMatmul(library_, operation(at.inputs[gpu::kBias]).get(), &work_.alpha,
                         at.inputs[gpu::kWeights], weights_.get(), at.inputs[gpu::kData],
                         data_.get(), &beta, adds ? at.inputs[gpu::kResidual] : at.output,
                         output_.get(), at.output, output_.get(), &choice_.algo, at.workspace,
                         choice_.workspaceSize, stream.handle()),
          "cublasLtMatmul");
  }

 private:
  /// Made for each call, since it holds the bias's address and streams share this routine.
  Operation operation(const void* bias) const {
    auto described = make<Operation>(
        "cublasLtMatmulDescCreate", cublasLtMatmulDescCreate,
        work_.may_use_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F);
    const auto transposition = [](const gpu::Matrices& matrices) {
      return matrices.is_by_columns ? CUBLAS_OP_T : CUBLAS_OP_N;
    };
    set<int32_t>(described, CUBLASLT_MATMUL_DESC_TRANSA, transposition(work_.weights));
    set<int32_t>(described, CUBLASLT_MATMUL_DESC_TRANSB, transposition(work_.data));
    set<uint32_t>(described, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(work_.epilogue));
    if (work_.epilogue.has_bias)
      set<const void*>(described, CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias);
    return described;
  }

  cublasLtHandle_t library_;
  gpu::Gemm work_;
  Layout weights_;
  Layout data_;
  Layout output_;
  cublasLtMatmulHeuristicResult_t choice_{};
};

}  // namespace

std::shared_ptr<const gpu::Routine> GemmBatch::prepare(const gpu::Gemm& work) {
  if (work.epilogue.activation == gpu::Activation::kRelu) return nullptr;
  const DeviceScope scope(device_);
  const std::lock_guard lock(mutex_);
  if (library_ == nullptr) library_ = make<decltype(library_)>("cublasLtCreate", cublasLtCreate);
  auto call = std::make_shared<Call>(library_.get(), work);
  return call->choose_algorithm() ? call : nullptr;
}

}  // namespace pellucid::cuda
