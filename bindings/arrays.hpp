// Arrays in and out, at a fraction of the cost of py::array_t.
#pragma once

#include <pybind11/pybind11.h>

#include <array>
#include <initializer_list>

#include "duomind/kinematics/rigid.hpp"

namespace duomind::bindings {

namespace py = pybind11;

using ArrayShape = std::initializer_list<py::ssize_t>;

/// An argument seen as contiguous, finite doubles. A float64 array is read in place; lists, other number types and
/// strided arrays are converted. Every failure is an InputError that starts with `name`. The argument must outlive
/// this view.
class Doubles {
 public:
  /// Takes exactly this shape.
  Doubles(py::handle value, const char* name, ArrayShape shape) : Doubles(value, name, shape, false) {}
  /// Takes this shape, or a batch of it along a first axis.
  static Doubles one_or_batch(py::handle value, const char* name, ArrayShape shape) {
    return {value, name, shape, true};
  }

  Doubles(const Doubles&) = delete;
  Doubles& operator=(const Doubles&) = delete;

  [[nodiscard]] const double* data() const { return data_; }
  double operator[](py::ssize_t index) const { return data_[index]; }
  [[nodiscard]] bool batched() const { return batched_; }
  /// The length of the batch, or 1.
  [[nodiscard]] py::ssize_t count() const { return count_; }

  /// For 4x4 items: checks that each is a rotation and a translation.
  void require_rigid() const;

 private:
  Doubles(py::handle value, const char* name, ArrayShape shape, bool allow_batch);
  void read_any(py::handle value, ArrayShape shape, bool allow_batch);
  [[noreturn]] void refuse_values(py::ssize_t item_size) const;

  const char* name_;
  const double* data_ = nullptr;
  py::ssize_t count_ = 1;
  bool batched_ = false;
  py::object owner_;
  std::array<double, 32> small_copy_;
};

/// A 4x4 argument that must be a rigid transform.
Pose read_pose(py::handle value, const char* name);

/// A new C-contiguous array, not yet filled.
template <class T>
struct NewArray {
  py::object object;
  T* data;
};
NewArray<double> new_doubles(ArrayShape shape);
NewArray<bool> new_bools(ArrayShape shape);

/// A new array that holds a copy of `values`.
py::object to_array(const double* values, ArrayShape shape);
py::object to_array(const Pose& pose);

}  // namespace duomind::bindings
