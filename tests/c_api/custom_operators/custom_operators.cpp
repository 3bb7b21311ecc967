// A library of custom operators as a user would write it: on onnxruntime's header, linked to no
// engine. Each operator uses another part of the interface.

#define ORT_API_MANUAL_INIT
#include <algorithm>
#include <sstream>
#include <stdexcept>

#include <onnxruntime_cxx_api.h>

namespace {

constexpr auto kFloat = ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT;
constexpr auto kText = ONNX_TENSOR_ELEMENT_DATA_TYPE_STRING;

std::vector<int64_t> shape_of(Ort::ConstValue value) {
  return value.GetTensorTypeAndShapeInfo().GetShape();
}

template <typename T>
std::vector<T> values_of(Ort::ConstValue value) {
  const T* first = value.GetTensorData<T>();
  return {first, first + value.GetTensorTypeAndShapeInfo().GetElementCount()};
}

template <typename T>
void fill(Ort::UnownedValue output, const std::vector<T>& values) {
  std::ranges::copy(values, output.GetTensorMutableData<T>());
}

// NOLINTBEGIN(readability-identifier-naming): the header chooses the methods' names.

/// One input and one output unless `Self` says otherwise. With `WithStatus` it has V2 callbacks.
template <typename Self, typename Kernel, auto In, auto Out = In, bool WithStatus = false>
struct Operator : Ort::CustomOpBase<Self, Kernel, WithStatus> {  // NOLINT(bugprone-crtp-*)
  const char* GetName() const { return Kernel::kName; }
  size_t GetInputTypeCount() const { return 1; }
  size_t GetOutputTypeCount() const { return 1; }
  ONNXTensorElementDataType GetInputType(size_t) const { return In; }
  ONNXTensorElementDataType GetOutputType(size_t) const { return Out; }
  void* CreateKernel(const OrtApi&, const OrtKernelInfo* info) const {
    if constexpr (std::is_empty_v<Kernel>) {
      return new Kernel;
    } else {
      return new Kernel(Ort::ConstKernelInfo(info));
    }
  }
};

/// Multiplies by the attribute `factor`, in parallel. It is registered for two types.
template <typename T>
struct ScaleKernel {
  static constexpr const char* kName = "Scale";
  explicit ScaleKernel(Ort::ConstKernelInfo info) : factor(info.GetAttribute<float>("factor")) {}

  void Compute(OrtKernelContext* raw) const {
    const Ort::KernelContext context(raw);
    struct Work {
      std::vector<T> values;
      T factor;
    } work{values_of<T>(context.GetInput(0)), static_cast<T>(factor)};
    const auto scale_one = [](void* shared, size_t i) {
      static_cast<Work*>(shared)->values[i] *= static_cast<Work*>(shared)->factor;
    };
    context.ParallelFor(scale_one, work.values.size(), 0, &work);
    fill(context.GetOutput(0, shape_of(context.GetInput(0))), work.values);
  }

  float factor;
};
template <typename T>
struct Scale : Operator<Scale<T>, ScaleKernel<T>, Ort::TypeToTensorType<T>::type> {};

/// Gives as text what it learns of its node.
struct DescribeKernel {
  static constexpr const char* kName = "Describe";

  explicit DescribeKernel(Ort::ConstKernelInfo info) {
    std::ostringstream node;
    node << info.GetNodeName() << ": " << info.GetInputCount() << " input " << info.GetInputName(0)
         << " of type " << info.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetElementType()
         << ", " << info.GetOutputCount() << " output " << info.GetOutputName(0);
    lines.push_back(node.str());
    int is_constant = 0;
    const Ort::ConstValue constant = info.GetTensorConstantInput(0, &is_constant);
    note("constant",
         [&] { return is_constant ? values_of<float>(constant) : std::vector<float>(); });
    note("int", [&] { return std::vector{info.GetAttribute<int64_t>("int")}; });
    note("text", [&] { return std::vector{info.GetAttribute<std::string>("text")}; });
    note("ints", [&] { return info.GetAttributes<int64_t>("ints"); });
    note("floats", [&] { return info.GetAttributes<float>("floats"); });
    Ort::AllocatorWithDefaultOptions heap;
    note("tensor",
         [&] { return values_of<float>(info.GetTensorAttribute("tensor", heap).GetConst()); });
    note("absent", [&] { return std::vector{info.GetAttribute<float>("absent")}; });
    note("int as text", [&] { return std::vector{info.GetAttribute<std::string>("int")}; });
    ORT_CXX_LOG(info.GetLogger(), ORT_LOGGING_LEVEL_VERBOSE, "created");
  }

  void note(const char* title, const auto& read) {
    std::ostringstream line;
    line << title;
    try {
      for (const auto& value : read()) line << ' ' << value;
    } catch (const Ort::Exception&) {
      line << ": fails";
    }
    lines.push_back(line.str());
  }

  void Compute(OrtKernelContext* raw) const {
    const Ort::KernelContext context(raw);
    ORT_CXX_LOG(context.GetLogger(), ORT_LOGGING_LEVEL_VERBOSE, "running");
    Ort::UnownedValue output = context.GetOutput(0, {std::ssize(lines)});
    for (size_t i = 0; i < lines.size(); ++i) output.FillStringTensorElement(lines[i].c_str(), i);
  }

  std::vector<std::string> lines;
};
struct Describe : Operator<Describe, DescribeKernel, kFloat, kText> {};

/// Keeps the positive values, so only a run tells its output's size.
struct PositivesKernel {
  static constexpr const char* kName = "Positives";

  void Compute(OrtKernelContext* raw) const {
    const Ort::KernelContext context(raw);
    std::vector<float> values = values_of<float>(context.GetInput(0));
    std::erase_if(values, [](float value) { return value <= 0; });
    fill(context.GetOutput(0, {std::ssize(values)}), values);
  }
};
struct Positives : Operator<Positives, PositivesKernel, kFloat> {
  static Ort::Status InferOutputShape(Ort::ShapeInferContext& context) {
    return context.SetOutputShape(0, {"kept"});
  }
};

/// Converts floats to doubles, though the operator leaves both types open.
struct WidenKernel {
  static constexpr const char* kName = "Widen";

  void Compute(OrtKernelContext* raw) const {
    const Ort::KernelContext context(raw);
    const std::vector<float> values = values_of<float>(context.GetInput(0));
    const Ort::UnownedValue output = context.GetOutput(0, shape_of(context.GetInput(0)));
    if (output.GetTensorTypeAndShapeInfo().GetElementType() !=
        ONNX_TENSOR_ELEMENT_DATA_TYPE_DOUBLE) {
      throw std::runtime_error("the output has no room for doubles");
    }
    fill(output, std::vector<double>(values.begin(), values.end()));
  }
};
struct Widen : Operator<Widen, WidenKernel, ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED> {
  static Ort::Status InferOutputShape(Ort::ShapeInferContext& context) {
    const auto type = static_cast<ONNXTensorElementDataType>(context.GetAttrInt("to"));
    return context.SetOutputShape(0, {int64_t{-1}}, type);
  }
};

/// Clamps between two optional inputs.
struct BoundKernel {
  static constexpr const char* kName = "Bound";

  void Compute(OrtKernelContext* raw) const {
    const Ort::KernelContext context(raw);
    const auto bound = [&](size_t index, float otherwise) {
      const bool is_given = index < context.GetInputCount() && context.GetInput(index);
      return is_given ? *context.GetInput(index).GetTensorData<float>() : otherwise;
    };
    std::vector<float> values = values_of<float>(context.GetInput(0));
    for (float& value : values) value = std::min(std::max(value, bound(1, value)), bound(2, 1e30F));
    fill(context.GetOutput(0, shape_of(context.GetInput(0))), values);
  }
};
struct Bound : Operator<Bound, BoundKernel, kFloat> {
  size_t GetInputTypeCount() const { return 3; }
  auto GetInputCharacteristic(size_t index) const {
    return index == 0 ? INPUT_OUTPUT_REQUIRED : INPUT_OUTPUT_OPTIONAL;
  }
};

/// Gives any number of inputs back, last first.
struct ReverseKernel {
  static constexpr const char* kName = "Reverse";

  void Compute(OrtKernelContext* raw) const {
    const Ort::KernelContext context(raw);
    for (size_t i = 0; i < context.GetOutputCount(); ++i) {
      const Ort::ConstValue input = context.GetInput(context.GetInputCount() - 1 - i);
      fill(context.GetOutput(i, shape_of(input)), values_of<float>(input));
    }
  }
};
struct Reverse : Operator<Reverse, ReverseKernel, kFloat> {
  auto GetInputCharacteristic(size_t) const { return INPUT_OUTPUT_VARIADIC; }
  auto GetOutputCharacteristic(size_t) const { return INPUT_OUTPUT_VARIADIC; }
};

/// Adds "!" to each string.
struct ShoutKernel {
  static constexpr const char* kName = "Shout";

  void Compute(OrtKernelContext* raw) const {
    const Ort::KernelContext context(raw);
    const Ort::ConstValue input = context.GetInput(0);
    Ort::UnownedValue output = context.GetOutput(0, shape_of(input));
    for (size_t i = 0; i < input.GetTensorTypeAndShapeInfo().GetElementCount(); ++i) {
      output.FillStringTensorElement((input.GetStringTensorElement(i) + "!").c_str(), i);
    }
  }
};
struct Shout : Operator<Shout, ShoutKernel, kText> {};

/// Fails where the attribute `when` says: "created", "run", or "throwing".
struct FailKernel {
  static constexpr const char* kName = "Fail";

  OrtStatus* ComputeV2(OrtKernelContext*) const {
    if (when == "throwing") throw std::runtime_error("the kernel has thrown");
    return Ort::Status("the kernel cannot be run", ORT_INVALID_ARGUMENT).release();
  }

  std::string when;
};
struct Fail : Operator<Fail, FailKernel, kFloat, kFloat, true> {
  OrtStatus* CreateKernelV2(const OrtApi&, const OrtKernelInfo* info, void** kernel) const {
    const auto when = Ort::ConstKernelInfo(info).GetAttribute<std::string>("when");
    if (when == "created") return Ort::Status("the kernel cannot be created", ORT_FAIL).release();
    *kernel = new FailKernel{when};
    return nullptr;
  }
};

template <typename... Operators>
Ort::CustomOpDomain domain_of() {
  static const std::tuple<Operators...> operators;
  Ort::CustomOpDomain domain("test.pellucid");
  (domain.Add(&std::get<Operators>(operators)), ...);
  return domain;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] OrtStatus* RegisterCustomOps(OrtSessionOptions* options,
                                                                       const OrtApiBase* base) {
  Ort::InitApi(base->GetApi(ORT_API_VERSION));
  // The library owns its domain, and releases it when it is unloaded.
  static const Ort::CustomOpDomain domain =
      domain_of<Scale<float>, Scale<int64_t>, Describe, Positives, Widen, Bound, Reverse, Shout,
                Fail>();
  return Ort::GetApi().AddCustomOpDomain(options, domain);
}

// NOLINTEND(readability-identifier-naming)
