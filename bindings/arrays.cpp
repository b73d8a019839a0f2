#include "arrays.hpp"

#include <pybind11/numpy.h>

#include <span>
#include <string>

#include "common/errors.hpp"

namespace duomind::bindings {
namespace {

using Numpy = py::detail::npy_api;
constexpr int kReadableInPlace = Numpy::NPY_ARRAY_C_CONTIGUOUS_ | Numpy::NPY_ARRAY_ALIGNED_;
/// Squares of anything larger could overflow, even in single precision.
constexpr double kLargestValue = 1e15;

struct NumpyTypes {
  const Numpy& api = Numpy::get();
  PyObject* float64 = api.PyArray_DescrFromType_(Numpy::NPY_DOUBLE_);
  PyObject* boolean = api.PyArray_DescrFromType_(Numpy::NPY_BOOL_);
};

const NumpyTypes& numpy() {
  // Not a guarded static: the first call imports NumPy, which lets other threads in.
  PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<NumpyTypes> types;
  static const NumpyTypes* known = nullptr;
  if (known == nullptr) known = &types.call_once_and_store_result([] { return NumpyTypes{}; }).get_stored();
  return *known;
}

std::string describe(std::span<const py::ssize_t> shape, const std::string& first_axis = "") {
  std::string text = first_axis;
  for (const py::ssize_t length : shape) text += (text.empty() ? "" : ", ") + std::to_string(length);
  return "(" + text + (shape.size() == 1 && first_axis.empty() ? ",)" : ")");
}

py::ssize_t item_count(Shape shape) {
  py::ssize_t count = 1;
  for (const py::ssize_t length : shape) count *= length;
  return count;
}

py::object as_float64_array(py::handle value, const char* name) {
  const NumpyTypes& types = numpy();
  if (Py_IS_TYPE(value.ptr(), types.api.PyArray_Type_)) {
    const auto* array = py::detail::array_proxy(value.ptr());
    if (array->descr == types.float64 && (array->flags & kReadableInPlace) == kReadableInPlace) {
      return py::reinterpret_borrow<py::object>(value);
    }
  }
  PyObject* converted = types.api.PyArray_FromAny_(value.ptr(), Py_NewRef(types.float64), 0, 0,
                                                   kReadableInPlace | Numpy::NPY_ARRAY_ENSUREARRAY_, nullptr);
  if (converted != nullptr) return py::reinterpret_steal<py::object>(converted);
  const py::error_already_set error;
  if (!error.matches(PyExc_TypeError) && !error.matches(PyExc_ValueError) && !error.matches(PyExc_OverflowError)) {
    throw error;  // NOLINT(misc-throw-by-value-catch-by-reference)
  }
  throw InputError(std::string(name) + " must be an array of real numbers: " + std::string(py::str(error.value())));
}

template <class T>
NewArray<T> new_array(PyObject* type, Shape shape) {
  const Numpy& api = numpy().api;
  PyObject* array = api.PyArray_NewFromDescr_(api.PyArray_Type_, Py_NewRef(type), static_cast<int>(shape.size()),
                                              shape.begin(), nullptr, nullptr, 0, nullptr);
  if (array == nullptr) throw py::error_already_set();
  return {py::reinterpret_steal<py::object>(array), reinterpret_cast<T*>(py::detail::array_proxy(array)->data)};
}

/// Why these 16 numbers are not a pose, or null.
const char* rigidity_fault(const double* m) {
  // Loose enough for single precision, and for sines typed to three decimals.
  constexpr double kTolerance = 1e-3;
  const auto off = [](auto... errors) { return (... + (errors * errors)) > kTolerance * kTolerance; };
  const Vec3<double> x{m[0], m[1], m[2]}, y{m[4], m[5], m[6]}, z{m[8], m[9], m[10]};
  if (off(m[12], m[13], m[14], m[15] - 1)) return "its last row must be 0, 0, 0, 1";
  if (off(dot(x, x) - 1, dot(y, y) - 1, dot(z, z) - 1, dot(x, y), dot(x, z), dot(y, z))) {
    return "its rotation must have unit axes at right angles";
  }
  return dot(cross(x, y), z) < 0 ? "its rotation is a reflection" : nullptr;
}

}  // namespace

Doubles::Doubles(py::handle value, const char* name, Shape shape, bool allow_batch) : name_(name) {
  if (shape.size() != 1 || !read_flat_sequence(value, *shape.begin())) read_array(value, shape, allow_batch);
  const py::ssize_t item_size = item_count(shape);
  for (py::ssize_t index = 0, size = count_ * item_size; index < size; ++index) {
    if (std::abs(data_[index]) <= kLargestValue) [[likely]]
      continue;
    const std::string where = batched_ ? "[" + std::to_string(index / item_size) + "]" : "";
    throw InputError(name + where + " must be finite and at most 1e15 in size, but holds " +
                     std::string(py::repr(py::float_(data_[index]))));
  }
}

bool Doubles::read_flat_sequence(py::handle value, py::ssize_t length) {
  PyObject* sequence = value.ptr();
  if (!PyList_CheckExact(sequence) && !PyTuple_CheckExact(sequence)) return false;
  if (PySequence_Fast_GET_SIZE(sequence) != length || length > std::ssize(short_sequence_)) return false;
  for (py::ssize_t index = 0; index < length; ++index) {
    PyObject* item = PySequence_Fast_GET_ITEM(sequence, index);
    if (!PyFloat_Check(item)) return false;
    short_sequence_[index] = PyFloat_AS_DOUBLE(item);
  }
  data_ = short_sequence_.data();
  return true;
}

void Doubles::read_array(py::handle value, Shape shape, bool allow_batch) {
  owner_ = as_float64_array(value, name_);
  const auto* array = py::detail::array_proxy(owner_.ptr());
  const std::span<const py::ssize_t> given(array->dimensions, array->nd);
  batched_ = allow_batch && given.size() == shape.size() + 1;
  const auto item = given.subspan(batched_ ? 1 : 0);
  if (!std::equal(item.begin(), item.end(), shape.begin(), shape.end(), std::equal_to{})) {
    throw InputError(std::string(name_) + " must have shape " + describe(shape) +
                     (allow_batch ? " or " + describe(shape, "N") : "") + ", not " +
                     (given.empty() ? std::string(py::repr(value)) : describe(given)));
  }
  count_ = batched_ ? given[0] : 1;
  data_ = reinterpret_cast<const double*>(array->data);
}

void Doubles::require_rigid() const {
  for (py::ssize_t row = 0; row < count_; ++row) {
    if (const char* fault = rigidity_fault(data_ + row * kPoseSize)) {
      throw InputError(name_ + (batched_ ? "[" + std::to_string(row) + "]" : "") + " is not a rigid pose: " + fault);
    }
  }
}

Pose read_pose(py::handle value, const char* name) {
  const Doubles matrix(value, name, {4, 4});
  matrix.require_rigid();
  return load_pose(matrix.data());
}

NewArray<double> new_doubles(Shape shape) { return new_array<double>(numpy().float64, shape); }
NewArray<bool> new_bools(Shape shape) { return new_array<bool>(numpy().boolean, shape); }

py::object to_array(const double* values, Shape shape) {
  NewArray<double> array = new_doubles(shape);
  std::copy_n(values, item_count(shape), array.data);
  return std::move(array.object);
}

py::object to_array(const Pose& pose) {
  NewArray<double> array = new_doubles({4, 4});
  store_pose(pose, array.data);
  return std::move(array.object);
}

}  // namespace duomind::bindings
