#include "bindings/arrays.h"

#include <array>
#include <memory>
#include <utility>

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include "core/fail.h"
#include "core/tensor/element_types.h"

namespace pellucid::python {
namespace {

namespace nb = nanobind;

static_assert(sizeof(npy_intp) == sizeof(int64_t), "shapes are handed to NumPy as they are");

struct NumpyType {
  ElementType type;
  int number;
};

constexpr auto kNumpyTypes = std::to_array<NumpyType>({
    {ElementType::kFloat32, NPY_FLOAT32},
    {ElementType::kInt64, NPY_INT64},
    {ElementType::kInt32, NPY_INT32},
    {ElementType::kBool, NPY_BOOL},
    {ElementType::kFloat64, NPY_FLOAT64},
    {ElementType::kFloat16, NPY_FLOAT16},
    {ElementType::kInt8, NPY_INT8},
    {ElementType::kInt16, NPY_INT16},
    {ElementType::kUint8, NPY_UINT8},
    {ElementType::kUint16, NPY_UINT16},
    {ElementType::kUint32, NPY_UINT32},
    {ElementType::kUint64, NPY_UINT64},
    {ElementType::kString, NPY_OBJECT},
    // NumPy numbers `long` and `long long` apart even where they are the same size.
    {ElementType::kInt64, NPY_LONGLONG},
    {ElementType::kUint64, NPY_ULONGLONG},
});

/// Those that ml_dtypes adds to NumPy, under the names that name_of() gives.
constexpr TypeSet kAddedTypes = kNarrowTypes | TypeSet(ElementType::kBfloat16);

/// Takes the new reference that a C function returned, or throws the error that it set.
nb::object owned(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

PyArrayObject* as_array(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

/// A new reference, which the NumPy function that receives it takes over.
PyArray_Descr* new_dtype(ElementType type) {
  for (const NumpyType& entry : kNumpyTypes) {
    if (entry.type == type) return PyArray_DescrFromType(entry.number);
  }
  if (!kAddedTypes.contains(type)) fail_unsupported_type(type);
  const nb::object package = nb::steal(PyImport_ImportModule("ml_dtypes"));
  if (!package.is_valid()) {
    PyErr_Clear();
    fail(ErrorKind::kUnsupported, "{} arrays need the ml_dtypes package", name_of(type));
  }
  const nb::object scalar_type = package.attr(std::string(name_of(type)).c_str());
  PyArray_Descr* dtype = nullptr;
  if (PyArray_DescrConverter(scalar_type.ptr(), &dtype) == 0) throw nb::python_error();
  return dtype;
}

ElementType element_type_of(nb::handle array) {
  const int number = PyArray_TYPE(as_array(array));
  for (const NumpyType& entry : kNumpyTypes) {
    if (entry.number == number) return entry.type;
  }
  const auto name = nb::str(array.attr("dtype").attr("name"));
  if (PyArray_ISSTRING(as_array(array)) || std::string_view(name.c_str()).starts_with("String")) {
    return ElementType::kString;
  }
  for (int added = 1; is_element_type(added); ++added) {
    const auto type = static_cast<ElementType>(added);
    if (kAddedTypes.contains(type) && name.c_str() == name_of(type)) return type;
  }
  fail(ErrorKind::kInvalidArgument, "arrays of {} are not supported", name.c_str());
}

nb::object dense_array(nb::handle value, PyArray_Descr* dtype) {
  constexpr int kDense = NPY_ARRAY_CARRAY_RO | NPY_ARRAY_NOTSWAPPED;
  return owned(PyArray_CheckFromAny(value.ptr(), dtype, 0, 0, kDense, nullptr));
}

/// NumPy by itself would take an object that offers only DLPack for a scalar.
nb::object unwrap_dlpack(nb::handle value) {
  if (nb::hasattr(value, "__array__") || !nb::hasattr(value, "__dlpack__"))
    return nb::borrow(value);
  return nb::module_::import_("numpy").attr("from_dlpack")(value);
}

/// ONNX's strings are bytes. Those that are not UTF-8 cross as Python's file names do.
constexpr const char* kUndecodable = "surrogateescape";

std::string string_from(nb::handle item) {
  if (PyUnicode_Check(item.ptr())) {
    return string_from(owned(PyUnicode_AsEncodedString(item.ptr(), "utf-8", kUndecodable)));
  }
  if (!PyBytes_Check(item.ptr())) {
    fail(ErrorKind::kInvalidArgument, "an array of objects must hold str or bytes, not {}",
         nb::inst_name(item).c_str());
  }
  return {PyBytes_AS_STRING(item.ptr()), static_cast<size_t>(PyBytes_GET_SIZE(item.ptr()))};
}

Tensor strings_from(nb::handle array, Shape shape) {
  Tensor tensor(ElementType::kString, std::move(shape));
  std::string* text = tensor.values<std::string>().data();
  for (const nb::handle item : array.attr("ravel")().attr("tolist")()) *text++ = string_from(item);
  return tensor;
}

nb::object array_of_strings(const Tensor& tensor) {
  nb::object array = owned(PyArray_SimpleNew(
      tensor.rank(), reinterpret_cast<const npy_intp*>(tensor.shape().data()), NPY_OBJECT));
  auto* place = static_cast<PyObject**>(PyArray_DATA(as_array(array)));
  // A classifier's labels repeat, so the latest strings are kept, by their length and ends.
  struct Decoded {
    std::string_view text;
    PyObject* object = nullptr;
  };
  std::array<Decoded, 64> latest;
  for (const std::string& text : tensor.values<std::string>()) {
    const size_t hash = text.empty() ? 0 : text.size() + text.back() + size_t{7} * text.front();
    Decoded& decoded = latest[hash % latest.size()];
    if (decoded.object != nullptr && decoded.text == text) {
      Py_INCREF(decoded.object);
    } else {
      nb::object made = owned(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), kUndecodable));
      decoded = {text, made.release().ptr()};
    }
    Py_XDECREF(*place);
    *place++ = decoded.object;
  }
  return array;
}

}  // namespace

void import_numpy() {
  if (_import_array() < 0) throw nb::python_error();
}

bool is_array(nb::handle value) { return PyArray_Check(value.ptr()); }

bool is_untyped(nb::handle value) {
  PyObject* object = value.ptr();
  return PyList_Check(object) || PyTuple_Check(object) || PyLong_Check(object) ||
         PyFloat_CheckExact(object);
}

nb::object to_dense_array(nb::handle value, ElementType type) {
  // This test includes the byte order.
  if (PyArray_Check(value.ptr()) && PyArray_ISCARRAY_RO(as_array(value))) return nb::borrow(value);
  try {
    nb::object array = dense_array(unwrap_dlpack(value), nullptr);
    if (type == ElementType::kUndefined) return array;
    if (type == ElementType::kString) return dense_array(value, new_dtype(type));
    const bool has_fractions =
        PyArray_ISFLOAT(as_array(array)) && PyArray_SIZE(as_array(array)) > 0;
    const bool keeps_fractions = (kSmallFloats | (kFloats + kHalfTypes)).contains(type);
    const bool fits = PyArray_ISNUMBER(as_array(array)) && (keeps_fractions || !has_fractions);
    return fits ? dense_array(value, new_dtype(type)) : array;
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    fail(ErrorKind::kInvalidArgument, "{}", nb::str(error.value()).c_str());
  }
}

Tensor view_of(nb::handle array) {
  const npy_intp* sizes = PyArray_DIMS(as_array(array));
  Shape shape(sizes, sizes + PyArray_NDIM(as_array(array)));
  const ElementType type = element_type_of(array);
  if (type == ElementType::kString) return strings_from(array, std::move(shape));
  return Tensor::view(type, std::move(shape), PyArray_DATA(as_array(array)));
}

Value share_array(nb::handle array) {
  constexpr int kShareable = NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_NOTSWAPPED;
  nb::object dense = owned(PyArray_CheckFromAny(array.ptr(), nullptr, 0, 0, kShareable, nullptr));
  Tensor view = view_of(dense);
  if (view.type() == ElementType::kString) return Value(std::move(view));
  const bool is_writable = PyArray_ISWRITEABLE(as_array(dense));
  const std::shared_ptr<PyObject> owner(dense.release().ptr(), [](PyObject* held) {
    const nb::gil_scoped_acquire gil;
    Py_DECREF(held);
  });
  return Value(Tensor::view(view.type(), view.shape(), view.data(), owner), kHost,
               is_writable ? Value::Access::kReadWrite : Value::Access::kReadOnly);
}

nb::object to_array(Tensor tensor) {
  if (tensor.type() == ElementType::kString) return array_of_strings(tensor);
  nb::object array = owned(PyArray_NewFromDescr(
      &PyArray_Type, new_dtype(tensor.type()), tensor.rank(),
      reinterpret_cast<const npy_intp*>(tensor.shape().data()), nullptr, tensor.data(),
      tensor.data() == nullptr ? 0 : NPY_ARRAY_CARRAY, nullptr));
  // Given no memory, as for an empty tensor, NumPy has allocated its own.
  if (tensor.data() == nullptr) return array;
  nb::capsule owner(std::make_unique<Tensor>(std::move(tensor)).release(),
                    [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  if (PyArray_SetBaseObject(as_array(array), owner.release().ptr()) < 0) throw nb::python_error();
  return array;
}

}  // namespace pellucid::python
