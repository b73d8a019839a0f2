#include "arrays.hpp"

#include <pybind11/numpy.h>

#include <cstring>
#include <span>
#include <string>

#include "duomind/common/errors.hpp"

namespace duomind::bindings {
namespace {

using Numpy = py::detail::npy_api;
constexpr int kReadableInPlace = Numpy::NPY_ARRAY_C_CONTIGUOUS_ | Numpy::NPY_ARRAY_ALIGNED_;
/// Squares of anything larger could overflow, even in single precision.
constexpr double kLargestValue = 1e15;

struct NumpyTypes {
  const Numpy& api = Numpy::get();
  PyObject* float64 = api.PyArray_DescrFromType_(Numpy::NPY_DOUBLE_);
  PyObject* float32 = api.PyArray_DescrFromType_(Numpy::NPY_FLOAT_);
  PyObject* boolean = api.PyArray_DescrFromType_(Numpy::NPY_BOOL_);
};

const NumpyTypes& numpy() {
  // Not a guarded static: the first call imports NumPy, which lets other threads in.
  PYBIND11_CONSTINIT static py::gil_safe_call_once_and_store<NumpyTypes> types;
  return types.call_once_and_store_result([] { return NumpyTypes{}; }).get_stored();
}

std::string shape_text(std::span<const py::ssize_t> shape, const std::string& first_axis = "") {
  std::string text = first_axis;
  for (const py::ssize_t length : shape) text += (text.empty() ? "" : ", ") + std::to_string(length);
  return "(" + text + (shape.size() == 1 && first_axis.empty() ? ",)" : ")");
}

py::ssize_t item_count(ArrayShape shape) {
  py::ssize_t count = 1;
  for (const py::ssize_t length : shape) count *= length;
  return count;
}

/// Copies nested lists or tuples of Python floats and ints, if they have this shape.
bool copy_sequence(PyObject* sequence, std::span<const py::ssize_t> shape, double*& out) {
  if (shape.empty() || !(PyList_CheckExact(sequence) || PyTuple_CheckExact(sequence))) return false;
  if (PySequence_Fast_GET_SIZE(sequence) != shape[0]) return false;
  for (PyObject* item : std::span(PySequence_Fast_ITEMS(sequence), shape[0])) {
    int overflow = 0;
    if (shape.size() > 1) {
      if (!copy_sequence(item, shape.subspan(1), out)) return false;
    } else if (PyFloat_Check(item)) {
      *out++ = PyFloat_AS_DOUBLE(item);
    } else if (PyLong_CheckExact(item)) {
      *out++ = static_cast<double>(PyLong_AsLongAndOverflow(item, &overflow));
      if (overflow != 0) return false;
    } else {
      return false;
    }
  }
  return true;
}

template <class Number>
const double* copy_strided(const py::detail::PyArray_Proxy& array, double* copy) {
  const py::ssize_t columns = array.nd == 2 ? array.dimensions[1] : 1;
  for (py::ssize_t row = 0; row < array.dimensions[0]; ++row) {
    for (py::ssize_t column = 0; column < columns; ++column) {
      Number number;
      std::memcpy(&number, array.data + row * array.strides[0] + column * array.strides[array.nd - 1], sizeof number);
      copy[row * columns + column] = number;
    }
  }
  return copy;
}

/// Reads one vector or matrix in its usual forms, faster than NumPy would convert it. Gives null for anything else.
const double* read_small(PyObject* value, ArrayShape shape, double* copy) {
  const NumpyTypes& types = numpy();
  if (!Py_IS_TYPE(value, types.api.PyArray_Type_)) {
    double* end = copy;
    return copy_sequence(value, shape, end) ? copy : nullptr;
  }
  const auto& array = *py::detail::array_proxy(value);
  if (array.nd != std::ssize(shape) || array.nd == 0 || array.nd > 2) return nullptr;
  if (array.dimensions[0] != *shape.begin() || array.dimensions[array.nd - 1] != *(shape.end() - 1)) return nullptr;
  if (array.descr == types.float32) return copy_strided<float>(array, copy);
  if (array.descr != types.float64) return nullptr;
  const bool in_place = (array.flags & kReadableInPlace) == kReadableInPlace;
  return in_place ? reinterpret_cast<const double*>(array.data) : copy_strided<double>(array, copy);
}

bool usable(double value) { return std::abs(value) <= kLargestValue; }

/// Copies only if it must.
py::object as_float64_array(py::handle value, const char* name) {
  const NumpyTypes& types = numpy();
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
NewArray<T> new_array(PyObject* type, ArrayShape shape) {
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

Doubles::Doubles(py::handle value, const char* name, ArrayShape shape, bool allow_batch) : name_(name) {
  const py::ssize_t item_size = item_count(shape);
  if (item_size <= std::ssize(small_copy_)) data_ = read_small(value.ptr(), shape, small_copy_.data());
  if (data_ == nullptr) read_any(value, shape, allow_batch);
  // The norm settles nearly every case, in SIMD and without a branch for each number.
  const Eigen::Map<const Eigen::VectorXd> numbers(data_, count_ * item_size);
  if (numbers.squaredNorm() <= kLargestValue * kLargestValue) return;
  if (!std::all_of(numbers.begin(), numbers.end(), usable)) refuse_values(item_size);
}

void Doubles::refuse_values(py::ssize_t item_size) const {
  const double* fault = std::find_if_not(data_, data_ + count_ * item_size - 1, usable);
  const std::string where = batched_ ? "[" + std::to_string((fault - data_) / item_size) + "]" : "";
  throw InputError(name_ + where + " must be finite and at most 1e15 in size, but holds " +
                   std::string(py::repr(py::float_(*fault))));
}

void Doubles::read_any(py::handle value, ArrayShape shape, bool allow_batch) {
  owner_ = as_float64_array(value, name_);
  const auto* array = py::detail::array_proxy(owner_.ptr());
  const std::span<const py::ssize_t> given(array->dimensions, array->nd);
  batched_ = allow_batch && given.size() == shape.size() + 1;
  const auto item = given.subspan(batched_ ? 1 : 0);
  if (!std::equal(item.begin(), item.end(), shape.begin(), shape.end(), std::equal_to{})) {
    throw InputError(std::string(name_) + " must have shape " + shape_text(shape) +
                     (allow_batch ? " or " + shape_text(shape, "N") : "") + ", not " +
                     (given.empty() ? std::string(py::repr(value)) : shape_text(given)));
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

NewArray<double> new_doubles(ArrayShape shape) { return new_array<double>(numpy().float64, shape); }
NewArray<bool> new_bools(ArrayShape shape) { return new_array<bool>(numpy().boolean, shape); }

py::object to_array(const double* values, ArrayShape shape) {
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
