#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <span>

#include <cudnn.h>

#include "gpu/device/work.h"
#include "gpu/simulator/device_memory.h"
#include "gpu/simulator/mocks/runtime.h"

using namespace pellucid;
using namespace pellucid::simulator;

namespace {

struct Library {
  cudaStream_t stream = nullptr;
};

/// Of images and of filters.
struct Sizes {
  int count = 0;
  int channels = 0;
  int height = 0;
  int width = 0;

  bool operator==(const Sizes&) const = default;
};

struct Sliding {
  gpu::Window y;
  gpu::Window x;
  int groups = 1;
  cudnnMathType_t math = CUDNN_DEFAULT_MATH;
};

struct Activation {
  bool is_relu = false;
  bool keeps_nan = false;
};

std::atomic<int> plain_status = CUDNN_STATUS_SUCCESS;
std::atomic<int> fused_status = CUDNN_STATUS_SUCCESS;
std::atomic<bool> always_loses_nan = false;

template <typename Work>
cudnnStatus_t call(bool is_valid, const Work& work) {
  if (!is_valid) return CUDNN_STATUS_BAD_PARAM;
  if (is_due_to_fail()) return CUDNN_STATUS_INTERNAL_ERROR;
  work();
  return CUDNN_STATUS_SUCCESS;
}

template <typename Object, typename Handle>
cudnnStatus_t make(Handle* handle) {
  return call(true, [&] { create<Object>(handle); });
}

template <typename Object, typename Handle>
cudnnStatus_t unmake(Handle handle) {
  destroy<Object>(handle);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t set_sizes(Sizes& target, cudnnTensorFormat_t format, cudnnDataType_t type,
                        Sizes sizes) {
  const bool is_positive =
      sizes.count > 0 && sizes.channels > 0 && sizes.height > 0 && sizes.width > 0;
  return call(is_positive && format == CUDNN_TENSOR_NCHW && type == CUDNN_DATA_FLOAT,
              [&] { target = sizes; });
}

/// One convolution, from its descriptors.
struct Problem {
  Problem(cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w, cudnnConvolutionDescriptor_t window,
          cudnnTensorDescriptor_t y, cudnnConvolutionFwdAlgo_t algorithm) {
    const Sizes input = object_of<Sizes>(x);
    const Sizes filters = object_of<Sizes>(w);
    const Sliding sliding = object_of<Sliding>(window);
    const auto completed = [](gpu::Window axis, int size, int kernel) {
      axis.input = size;
      axis.kernel = kernel;
      axis.output =
          1 + (size + 2 * axis.pad_begin - ((kernel - 1) * axis.dilation + 1)) / axis.stride;
      return axis;
    };
    work = {input.count,
            input.channels,
            filters.count,
            sliding.groups,
            completed(sliding.y, input.height, filters.height),
            completed(sliding.x, input.width, filters.width)};
    work.may_use_tf32 = sliding.math != CUDNN_FMA_MATH;
    const Sizes output{input.count, filters.count, work.y.output, work.x.output};
    // The other algorithms break the contract for rounding.
    if (object_of<Sizes>(y) != output || filters.channels * sliding.groups != input.channels ||
        algorithm > CUDNN_CONVOLUTION_FWD_ALGO_GEMM) {
      status = CUDNN_STATUS_BAD_PARAM;
    } else if (algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM &&
               input.channels < 4) {
      // Which cases a release supports is not known here. Turning some down tests the search.
      status = CUDNN_STATUS_NOT_SUPPORTED_SHAPE;
    }
    workspace_bytes =
        algorithm == CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM ? 0 : 100 * (algorithm + 1);
  }

  cudnnStatus_t enqueue(cudnnHandle_t library, const gpu::Pointers& at, size_t given_bytes) const {
    if (status != CUDNN_STATUS_SUCCESS) return status;
    const bool has_workspace = given_bytes >= workspace_bytes &&
                               (given_bytes == 0 || is_on_device(at.workspace, given_bytes));
    return call(has_workspace, [&] {
      SimulatedStream& stream = stream_of(object_of<Library>(library).stream);
      if (given_bytes > 0) stream.push([=] { std::memset(at.workspace, 0xFF, given_bytes); });
      stream.launch({work}, at);
    });
  }

  gpu::Convolution work;
  cudnnStatus_t status = CUDNN_STATUS_SUCCESS;
  size_t workspace_bytes = 0;
};

float factor(const void* pointer) { return *static_cast<const float*>(pointer); }

}  // namespace

/// What the plain and the fused call return from now on, and whether the latter's Relu turns NaN
/// into zero whatever it is asked.
extern "C" [[gnu::visibility("default")]] void pellucid_break_cudnn(int plain, int fused,
                                                                    bool loses_nan) {
  plain_status = plain;
  fused_status = fused;
  always_loses_nan = loses_nan;
}

// NOLINTBEGIN(*-identifier-naming)

const char* cudnnGetErrorString(cudnnStatus_t status) {
  return status == CUDNN_STATUS_INTERNAL_ERROR ? "a mock's failure" : "a wrong call";
}
void cudnnGetLastErrorString(char* message, size_t /*size*/) { *message = '\0'; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* library) {
  return call(!is_recording(), [&] { create<Library>(library); });
}
cudnnStatus_t cudnnDestroy(cudnnHandle_t library) { return unmake<Library>(library); }
cudnnStatus_t cudnnSetStream(cudnnHandle_t library, cudaStream_t stream) {
  return call(true, [&] { object_of<Library>(library).stream = stream; });
}

cudnnStatus_t cudnnCreateTensorDescriptor(cudnnTensorDescriptor_t* tensor) {
  return make<Sizes>(tensor);
}
cudnnStatus_t cudnnDestroyTensorDescriptor(cudnnTensorDescriptor_t tensor) {
  return unmake<Sizes>(tensor);
}
cudnnStatus_t cudnnSetTensor4dDescriptor(cudnnTensorDescriptor_t tensor, cudnnTensorFormat_t format,
                                         cudnnDataType_t type, int n, int c, int h, int w) {
  return set_sizes(object_of<Sizes>(tensor), format, type, {n, c, h, w});
}

cudnnStatus_t cudnnCreateFilterDescriptor(cudnnFilterDescriptor_t* filters) {
  return make<Sizes>(filters);
}
cudnnStatus_t cudnnDestroyFilterDescriptor(cudnnFilterDescriptor_t filters) {
  return unmake<Sizes>(filters);
}
cudnnStatus_t cudnnSetFilter4dDescriptor(cudnnFilterDescriptor_t filters, cudnnDataType_t type,
                                         cudnnTensorFormat_t format, int k, int c, int h, int w) {
  return set_sizes(object_of<Sizes>(filters), format, type, {k, c, h, w});
}

cudnnStatus_t cudnnCreateConvolutionDescriptor(cudnnConvolutionDescriptor_t* window) {
  return make<Sliding>(window);
}
cudnnStatus_t cudnnDestroyConvolutionDescriptor(cudnnConvolutionDescriptor_t window) {
  return unmake<Sliding>(window);
}
cudnnStatus_t cudnnSetConvolution2dDescriptor(cudnnConvolutionDescriptor_t window, int pad_h,
                                              int pad_w, int u, int v, int dilation_h,
                                              int dilation_w, cudnnConvolutionMode_t mode,
                                              cudnnDataType_t type) {
  return call(
      mode == CUDNN_CROSS_CORRELATION && type == CUDNN_DATA_FLOAT && pad_h >= 0 && pad_w >= 0, [&] {
        object_of<Sliding>(window) = {
            {.stride = u, .dilation = dilation_h, .pad_begin = pad_h, .pad_end = pad_h},
            {.stride = v, .dilation = dilation_w, .pad_begin = pad_w, .pad_end = pad_w}};
      });
}
cudnnStatus_t cudnnSetConvolutionGroupCount(cudnnConvolutionDescriptor_t window, int groups) {
  return call(groups > 0, [&] { object_of<Sliding>(window).groups = groups; });
}
cudnnStatus_t cudnnSetConvolutionMathType(cudnnConvolutionDescriptor_t window,
                                          cudnnMathType_t math) {
  return call(true, [&] { object_of<Sliding>(window).math = math; });
}

cudnnStatus_t cudnnCreateActivationDescriptor(cudnnActivationDescriptor_t* activation) {
  return make<Activation>(activation);
}
cudnnStatus_t cudnnDestroyActivationDescriptor(cudnnActivationDescriptor_t activation) {
  return unmake<Activation>(activation);
}
cudnnStatus_t cudnnSetActivationDescriptor(cudnnActivationDescriptor_t activation,
                                           cudnnActivationMode_t mode, cudnnNanPropagation_t nan,
                                           double /*coefficient*/) {
  return call(true, [&] {
    object_of<Activation>(activation) = {mode == CUDNN_ACTIVATION_RELU, nan == CUDNN_PROPAGATE_NAN};
  });
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(
    cudnnHandle_t /*library*/, cudnnTensorDescriptor_t x, cudnnFilterDescriptor_t w,
    cudnnConvolutionDescriptor_t window, cudnnTensorDescriptor_t y,
    cudnnConvolutionFwdAlgo_t algorithm, size_t* bytes) {
  const Problem problem(x, w, window, y, algorithm);
  if (problem.status != CUDNN_STATUS_SUCCESS) return problem.status;
  return call(true, [&] { *bytes = problem.workspace_bytes; });
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t library, const void* alpha,
                                      cudnnTensorDescriptor_t x_sizes, const void* x,
                                      cudnnFilterDescriptor_t w_sizes, const void* w,
                                      cudnnConvolutionDescriptor_t window,
                                      cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
                                      size_t bytes, const void* beta,
                                      cudnnTensorDescriptor_t y_sizes, void* y) {
  if (factor(alpha) != 1 || factor(beta) != 0) return CUDNN_STATUS_BAD_PARAM;
  if (plain_status != CUDNN_STATUS_SUCCESS) return static_cast<cudnnStatus_t>(plain_status.load());
  return Problem(x_sizes, w_sizes, window, y_sizes, algorithm)
      .enqueue(library, {y, {x, w}, workspace}, bytes);
}

cudnnStatus_t cudnnConvolutionBiasActivationForward(
    cudnnHandle_t library, const void* alpha, cudnnTensorDescriptor_t x_sizes, const void* x,
    cudnnFilterDescriptor_t w_sizes, const void* w, cudnnConvolutionDescriptor_t window,
    cudnnConvolutionFwdAlgo_t algorithm, void* workspace, size_t bytes, const void* z_factor,
    cudnnTensorDescriptor_t z_sizes, const void* z, cudnnTensorDescriptor_t bias_sizes,
    const void* bias, cudnnActivationDescriptor_t activation, cudnnTensorDescriptor_t y_sizes,
    void* y) {
  Problem problem(x_sizes, w_sizes, window, y_sizes, algorithm);
  if (factor(alpha) != 1 || z == nullptr || bias == nullptr ||
      object_of<Sizes>(z_sizes) != object_of<Sizes>(y_sizes) ||
      object_of<Sizes>(bias_sizes) != Sizes{1, problem.work.filters, 1, 1}) {
    return CUDNN_STATUS_BAD_PARAM;
  }
  if (fused_status != CUDNN_STATUS_SUCCESS) return static_cast<cudnnStatus_t>(fused_status.load());
  // Groups are turned down to test the way back to the plain call.
  const auto [is_relu, keeps_nan] = object_of<Activation>(activation);
  if (!is_relu || problem.work.groups > 1) return CUDNN_STATUS_NOT_SUPPORTED;
  problem.work.epilogue = {true, factor(z_factor) == 1, gpu::Activation::kRelu};
  const cudnnStatus_t status = problem.enqueue(library, {y, {x, w, bias, z}, workspace}, bytes);
  if (status == CUDNN_STATUS_SUCCESS && (always_loses_nan || !keeps_nan)) {
    const Sizes sizes = object_of<Sizes>(y_sizes);
    const std::span output(static_cast<float*>(y),
                           sizes.count * sizes.channels * sizes.height * sizes.width);
    stream_of(object_of<Library>(library).stream).push([output] {
      std::ranges::replace_if(output, [](float value) { return std::isnan(value); }, 0.0F);
    });
  }
  return status;
}

// NOLINTEND(*-identifier-naming)
