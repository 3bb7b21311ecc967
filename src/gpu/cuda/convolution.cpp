#include "gpu/cuda/convolution.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <string>

#include "pellucid/error.h"

namespace pellucid::cuda {
namespace {

using gpu::Pointers;

constexpr size_t kMostWorkspaceBytes = size_t{1} << 30;
/// A server that sees ever new shapes starts over after so many.
constexpr size_t kMostRemembered = 4096;

/// In the order of preference. They are not timed, so every process rounds alike. Winograd's method
/// and the Fourier transform are left out: they let an input disturb outputs whose windows miss it.
constexpr std::array kAlgorithms{CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
                                 CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM,
                                 CUDNN_CONVOLUTION_FWD_ALGO_GEMM};

/// cuDNN counts these as "not supported", although no case is at fault.
constexpr std::array kInstallationFaults{CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER,
                                         CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDART,
                                         CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH,
                                         CUDNN_STATUS_NOT_SUPPORTED_RUNTIME_PREREQUISITE_MISSING,
                                         CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE};

/// Bytes that make a float when repeated.
constexpr int kZeroBytes = 0;
constexpr int kNanBytes = 0xFF;

using TensorDescriptor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;
using FilterDescriptor = Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor>;
using WindowDescriptor = Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor>;
using ActivationDescriptor = Owned<cudnnActivationDescriptor_t, cudnnDestroyActivationDescriptor>;

/// False for a case that cuDNN does not support. Any other failure throws.
bool is_supported(cudnnStatus_t status, std::string_view call) {
  if (std::ranges::count(kInstallationFaults, status) != 0) {
    fail("cuDNN's installation is incomplete, or does not suit this driver or GPU: " +
         std::string(call) + " failed: " + failure_of(status));
  }
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return false;
  check(status, call);
  return true;
}

TensorDescriptor image(int batch, int channels, int height, int width) {
  auto tensor = make<TensorDescriptor>("cudnnCreateTensorDescriptor", cudnnCreateTensorDescriptor);
  check(cudnnSetTensor4dDescriptor(tensor.get(), CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, batch,
                                   channels, height, width),
        "cudnnSetTensor4dDescriptor");
  return tensor;
}

/// One convolution with one algorithm.
class Call final : public gpu::Routine {
 public:
  Call(const gpu::Convolution& work, cudnnConvolutionFwdAlgo_t algorithm)
      : algorithm_(algorithm),
        epilogue_(work.epilogue),
        input_(image(work.batch, work.channels, work.y.input, work.x.input)),
        output_(image(work.batch, work.filters, work.y.output, work.x.output)),
        bias_(image(1, work.filters, 1, 1)),
        filters_(
            make<FilterDescriptor>("cudnnCreateFilterDescriptor", cudnnCreateFilterDescriptor)),
        window_(make<WindowDescriptor>("cudnnCreateConvolutionDescriptor",
                                       cudnnCreateConvolutionDescriptor)),
        relu_(make<ActivationDescriptor>("cudnnCreateActivationDescriptor",
                                         cudnnCreateActivationDescriptor)) {
    const gpu::Window& y = work.y;
    const gpu::Window& x = work.x;
    check(cudnnSetFilter4dDescriptor(filters_.get(), CUDNN_DATA_FLOAT, CUDNN_TENSOR_NCHW,
                                     work.filters, work.channels / work.groups, y.kernel, x.kernel),
          "cudnnSetFilter4dDescriptor");
    check(cudnnSetConvolution2dDescriptor(window_.get(), y.pad_begin, x.pad_begin, y.stride,
                                          x.stride, y.dilation, x.dilation, CUDNN_CROSS_CORRELATION,
                                          CUDNN_DATA_FLOAT),
          "cudnnSetConvolution2dDescriptor");
    check(cudnnSetConvolutionGroupCount(window_.get(), work.groups),
          "cudnnSetConvolutionGroupCount");
    // The default math allows TF32.
    check(cudnnSetConvolutionMathType(window_.get(),
                                      work.may_use_tf32 ? CUDNN_DEFAULT_MATH : CUDNN_FMA_MATH),
          "cudnnSetConvolutionMathType");
    check(cudnnSetActivationDescriptor(relu_.get(), CUDNN_ACTIVATION_RELU, CUDNN_PROPAGATE_NAN, 0),
          "cudnnSetActivationDescriptor");
  }

  /// False when the algorithm does not apply, or needs too much.
  bool size_workspace(cudnnHandle_t cudnn) {
    return is_supported(cudnnGetConvolutionForwardWorkspaceSize(cudnn, input_.get(), filters_.get(),
                                                                window_.get(), output_.get(),
                                                                algorithm_, &workspace_bytes_),
                        "cudnnGetConvolutionForwardWorkspaceSize") &&
           workspace_bytes_ <= kMostWorkspaceBytes;
  }

  cudnnStatus_t attempt(cudnnHandle_t cudnn, const Pointers& at) const {
    const float one = 1;
    const float zero = 0;
    const void* data = at.inputs[gpu::kData];
    const void* weights = at.inputs[gpu::kWeights];
    if (epilogue_.activation == gpu::Activation::kNone) {
      return cudnnConvolutionForward(cudnn, &one, input_.get(), data, filters_.get(), weights,
                                     window_.get(), algorithm_, at.workspace, workspace_bytes_,
                                     &zero, output_.get(), at.output);
    }
    // It wants a residual's address even where the factor is zero.
    const bool adds = epilogue_.has_residual;
    return cudnnConvolutionBiasActivationForward(
        cudnn, &one, input_.get(), data, filters_.get(), weights, window_.get(), algorithm_,
        at.workspace, workspace_bytes_, adds ? &one : &zero, output_.get(),
        adds ? at.inputs[gpu::kResidual] : at.output, bias_.get(), at.inputs[gpu::kBias],
        relu_.get(), output_.get(), at.output);
  }

  size_t workspace_bytes() const override { return workspace_bytes_; }

  void enqueue(gpu::Stream& given, const Pointers& at) const override {
    Stream& stream = Stream::of(given);
    const DeviceScope scope(stream.device());
    check(attempt(stream.cudnn(), at), "cuDNN's convolution");
  }

 private:
  cudnnConvolutionFwdAlgo_t algorithm_;
  gpu::Epilogue epilogue_;
  size_t workspace_bytes_ = 0;
  TensorDescriptor input_;
  TensorDescriptor output_;
  TensorDescriptor bias_;
  FilterDescriptor filters_;
  WindowDescriptor window_;
  ActivationDescriptor relu_;
};

/// Makes the very call that runs will make, so what passes is known to work.
class Trial {
 public:
  Trial(const gpu::Convolution& work, Memory& memory)
      : is_fused_(work.epilogue != gpu::Epilogue{}),
        memory_(memory),
        output_bytes_(bytes_of(work.batch, work.filters, work.y.output, work.x.output)),
        input_bytes_(std::max(
            {output_bytes_, bytes_of(work.batch, work.channels, work.y.input, work.x.input),
             bytes_of(work.filters, work.channels / work.groups, work.y.kernel, work.x.kernel)})),
        inputs_(memory.allocate(input_bytes_)),
        output_(memory.allocate(output_bytes_)) {}

  bool passes(Call& call, Stream& stream) {
    if (!call.size_workspace(stream.cudnn())) return false;
    workspace_ = memory_.try_allocate(call.workspace_bytes());
    // What the output held before must not show.
    if (workspace_ == nullptr || first_output(call, stream, kZeroBytes, kNanBytes) != 0.0F) {
      return false;
    }
    if (!is_fused_) return true;
    // cuDNN does not promise that each fused kernel heeds the request to keep NaN.
    return std::isnan(first_output(call, stream, kNanBytes, kZeroBytes).value_or(0));
  }

 private:
  template <typename... Sizes>
  static size_t bytes_of(Sizes... sizes) {
    return (sizeof(float) * ... * static_cast<size_t>(sizes));
  }

  /// After filling the inputs and the output with those bytes. Nothing if cuDNN turns the call
  /// down.
  std::optional<float> first_output(const Call& call, Stream& stream, int inputs, int output) {
    check(cudaMemsetAsync(inputs_.get(), inputs, input_bytes_, stream.handle()), "cudaMemsetAsync");
    check(cudaMemsetAsync(output_.get(), output, output_bytes_, stream.handle()),
          "cudaMemsetAsync");
    Pointers at{.output = output_.get(), .workspace = workspace_.get()};
    at.inputs.fill(inputs_.get());
    const bool has_run = is_supported(call.attempt(stream.cudnn(), at), "cuDNN's convolution");
    stream.copy(&first_, output_.get(), sizeof(first_));
    stream.finish();
    return has_run ? std::optional(first_) : std::nullopt;
  }

  bool is_fused_;
  Memory& memory_;
  size_t output_bytes_;
  size_t input_bytes_;
  /// One block stands for them all.
  std::shared_ptr<std::byte> inputs_;
  std::shared_ptr<std::byte> output_;
  std::shared_ptr<std::byte> workspace_;
  /// A stream may still write here after a failure.
  float first_ = 0;
};

}  // namespace

std::shared_ptr<const gpu::Routine> Convolutions::prepare(const gpu::Convolution& work) {
  const gpu::Epilogue& epilogue = work.epilogue;
  const bool is_fusable = epilogue.has_bias && epilogue.activation == gpu::Activation::kRelu;
  if (!is_fusable && epilogue != gpu::Epilogue{}) return nullptr;
  const std::lock_guard lock(mutex_);
  if (const auto known = found_.find(work); known != found_.end()) return known->second;
  if (found_.size() == kMostRemembered) found_.clear();
  std::shared_ptr<const gpu::Routine> routine;
  try {
    routine = search(work);
  } catch (const Error& error) {
    if (!is_fusable) throw;
    warn(std::string("cuDNN's fused call gives way to the plain one: ") + error.what());
  }
  return found_[work] = routine;
}

std::shared_ptr<const gpu::Routine> Convolutions::search(const gpu::Convolution& work) {
  const DeviceScope scope(device_);
  Trial trial(work, memory_);
  std::string failure;
  for (const cudnnConvolutionFwdAlgo_t algorithm : kAlgorithms) {
    try {
      const auto call = std::make_shared<Call>(work, algorithm);
      if (!trial.passes(*call, stream())) continue;
      if (!failure.empty()) warn("one of cuDNN's algorithms was passed over: " + failure);
      return call;
    } catch (const Error& error) {
      failure = error.what();
      stream_.reset();  // It may hold work of the failed trial.
    }
  }
  if (!failure.empty()) fail(failure);
  return nullptr;
}

Stream& Convolutions::stream() {
  if (stream_ == nullptr) stream_ = std::make_unique<Stream>(device_);
  return *stream_;
}

}  // namespace pellucid::cuda
