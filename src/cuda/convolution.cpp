#include "cuda/convolution.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "pellucid/error.h"

namespace pellucid::cuda {
namespace {

using gpu::Pointers;

constexpr size_t kMostWorkspaceBytes = size_t{1} << 30;
/// A server that sees ever new shapes starts over after so many.
constexpr size_t kMostRemembered = 4096;
constexpr int kTimedRuns = 3;

using TensorDescriptor = Owned<cudnnTensorDescriptor_t, cudnnDestroyTensorDescriptor>;
using FilterDescriptor = Owned<cudnnFilterDescriptor_t, cudnnDestroyFilterDescriptor>;
using WindowDescriptor = Owned<cudnnConvolutionDescriptor_t, cudnnDestroyConvolutionDescriptor>;
using ActivationDescriptor = Owned<cudnnActivationDescriptor_t, cudnnDestroyActivationDescriptor>;

/// False for a case that cuDNN does not support. Any other failure throws.
bool is_supported(cudnnStatus_t status, std::string_view call) {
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
    // The fused call supports no other treatment of NaN.
    check(cudnnSetActivationDescriptor(relu_.get(), CUDNN_ACTIVATION_RELU, CUDNN_NOT_PROPAGATE_NAN,
                                       0),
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

std::vector<cudnnConvolutionFwdAlgo_t> algorithms_for(const gpu::Convolution& work) {
  std::vector algorithms{CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM,
                         CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_GEMM};
  // For larger filters, Winograd's method loses too many digits.
  if (work.may_use_winograd && work.y.kernel == 3 && work.x.kernel == 3) {
    algorithms.push_back(CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD);
    algorithms.push_back(CUDNN_CONVOLUTION_FWD_ALGO_WINOGRAD_NONFUSED);
  }
  return algorithms;
}

/// The least nanoseconds of a call. Replaying leaves out what it costs the host. Nothing if cuDNN
/// turns it down.
std::optional<int64_t> time_of(const Call& call, Stream& stream, const Pointers& at,
                               bool may_record) {
  if (!is_supported(call.attempt(stream.cudnn(), at), "cuDNN's convolution")) return std::nullopt;
  const auto recording = may_record ? stream.record([&] { call.enqueue(stream, at); }) : nullptr;
  stream.mark();
  for (int run = 0; run < kTimedRuns; ++run) {
    if (recording != nullptr) {
      recording->enqueue(stream);
    } else {
      call.enqueue(stream, at);
    }
    stream.mark();
  }
  stream.finish();
  const std::vector<int64_t> marks = stream.take_marks();
  int64_t least = std::numeric_limits<int64_t>::max();
  for (size_t i = 1; i < marks.size(); ++i) least = std::min(least, marks[i] - marks[i - 1]);
  return least;
}

}  // namespace

std::shared_ptr<const gpu::Routine> Convolutions::prepare(const gpu::Convolution& work) {
  const gpu::Epilogue& epilogue = work.epilogue;
  const bool is_fusable = epilogue.has_bias && epilogue.activation == gpu::Activation::kRelu;
  if (!is_fusable && epilogue != gpu::Epilogue{}) return nullptr;
  const std::lock_guard lock(mutex_);
  if (const auto known = found_.find(work); known != found_.end()) return known->second;
  if (found_.size() == kMostRemembered) found_.clear();
  return found_[work] = search(work);
}

/// Tries the very call that runs will make, so what it finds is known to work.
std::shared_ptr<const gpu::Routine> Convolutions::search(const gpu::Convolution& work) {
  const DeviceScope scope(device_);
  const auto bytes_of = [](auto... sizes) {
    return (sizeof(float) * ... * static_cast<size_t>(sizes));
  };
  const size_t output_bytes = bytes_of(work.batch, work.filters, work.y.output, work.x.output);
  // One block of zeros stands for all the inputs.
  const size_t input_bytes =
      std::max({output_bytes, bytes_of(work.batch, work.channels, work.y.input, work.x.input),
                bytes_of(work.filters, work.channels / work.groups, work.y.kernel, work.x.kernel)});
  const std::shared_ptr<std::byte> zeros = memory_.allocate(input_bytes);
  const std::shared_ptr<std::byte> output = memory_.allocate(output_bytes);
  check(cudaMemsetAsync(zeros.get(), 0, input_bytes, stream().handle()), "cudaMemsetAsync");
  stream().finish();
  Pointers at{.output = output.get()};
  at.inputs.fill(zeros.get());

  std::shared_ptr<const gpu::Routine> fastest;
  int64_t least = std::numeric_limits<int64_t>::max();
  std::string failure;
  for (const cudnnConvolutionFwdAlgo_t algorithm : algorithms_for(work)) {
    std::shared_ptr<std::byte> workspace;
    try {
      const auto call = std::make_shared<Call>(work, algorithm);
      if (!call->size_workspace(stream().cudnn())) continue;
      workspace = memory_.try_allocate(call->workspace_bytes());
      if (workspace == nullptr) continue;
      at.workspace = workspace.get();
      if (const auto time = time_of(*call, stream(), at, work.may_record); time && *time < least) {
        least = *time;
        fastest = call;
      }
    } catch (const Error& error) {
      failure = error.what();
      stream_.reset();  // It may hold work and marks of the failed trial.
    }
  }
  if (failure.empty()) return fastest;
  if (fastest == nullptr) fail(failure);
  warn("one of cuDNN's algorithms was passed over: " + failure);
  return fastest;
}

Stream& Convolutions::stream() {
  if (stream_ == nullptr) stream_ = std::make_unique<Stream>(device_);
  return *stream_;
}

}  // namespace pellucid::cuda
