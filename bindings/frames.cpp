#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include "arrays.hpp"
#include "docstrings.hpp"
#include "duomind/common/errors.hpp"
#include "duomind/frames/transform_cache.hpp"
#include "fast_call.hpp"
#include "frames/transform_math.hpp"

// These calls keep the GIL: they take less time than handing it over, and the cache's lock never waits for Python.

namespace duomind::bindings {
namespace {

[[noreturn]] void refuse(const char* name, const char* wanted, py::handle value) {
  PyErr_Clear();
  const py::str shown = py::repr(value)[py::slice(0, 80, 1)];
  throw InputError(std::string(name) + " must be " + wanted + ", not " + std::string(shown));
}

std::string_view read_frame(py::handle value, const char* name) {
  py::ssize_t length = 0;
  const char* text = PyUnicode_AsUTF8AndSize(value.ptr(), &length);
  if (text == nullptr) refuse(name, "a frame's name", value);
  return {text, static_cast<std::size_t>(length)};
}

Stamp read_stamp(py::handle value, const char* name) {
  const Stamp stamp = PyLong_AsLongLong(value.ptr());
  if (stamp == -1 && PyErr_Occurred() != nullptr) refuse(name, "integer nanoseconds that fit in 64 bits", value);
  return stamp;
}

bool read_static(py::handle value) {
  const int truth = PyObject_IsTrue(value.ptr());
  if (truth < 0) refuse("static", "True or False", value);
  return truth != 0;
}

TransformQuery read_query(py::handle stamp, py::handle max_age, py::handle now) {
  TransformQuery query;
  if (!stamp.is_none()) query.stamp = read_stamp(stamp, "stamp");
  if (!now.is_none()) query.now = read_stamp(now, "now");
  if (!max_age.is_none()) {
    query.max_age = PyFloat_AsDouble(max_age.ptr());
    if (*query.max_age == -1 && PyErr_Occurred() != nullptr) refuse("max_age", "a number of seconds", max_age);
  }
  return query;
}

py::object set(TransformCache& cache, py::handle parent, py::handle child, py::handle stamp, py::handle xyz,
               py::handle xyzw, py::handle is_static) {
  const Doubles p(xyz, "xyz", {3});
  const Doubles q(xyzw, "xyzw", {4});
  const Transform X_parent_child{{p[0], p[1], p[2]}, {q[0], q[1], q[2], q[3]}};
  cache.set({read_frame(parent, "parent"), read_frame(child, "child"), read_stamp(stamp, "stamp"), X_parent_child},
            read_static(is_static));
  return py::none();
}

py::object ingest(TransformCache& cache, py::handle cdr, py::handle is_static) {
  Py_buffer view;
  if (PyObject_GetBuffer(cdr.ptr(), &view, PyBUF_SIMPLE) != 0) refuse("cdr", "contiguous bytes", cdr);
  const std::unique_ptr<Py_buffer, decltype(&PyBuffer_Release)> release(&view, PyBuffer_Release);
  cache.ingest({static_cast<const char*>(view.buf), static_cast<std::size_t>(view.len)}, read_static(is_static));
  return py::none();
}

py::object lookup(const TransformCache& cache, py::handle parent, py::handle child, py::handle stamp,
                  py::handle max_age, py::handle now) {
  const Transform X_parent_child =
      cache.lookup(read_frame(parent, "parent"), read_frame(child, "child"), read_query(stamp, max_age, now));
  NewArray<double> matrix = new_doubles({4, 4});
  write_matrix(X_parent_child, matrix.data);
  return std::move(matrix.object);
}

py::object lookup_many(const TransformCache& cache, py::handle parent, py::handle children, py::handle stamp,
                       py::handle max_age, py::handle now) {
  if (py::isinstance<py::str>(children) || !py::isinstance<py::iterable>(children)) {
    refuse("children", "a sequence of frame names", children);
  }
  // The tuple keeps the names alive.
  const py::tuple held = py::reinterpret_borrow<py::object>(children);
  std::vector<std::string_view> names;
  names.reserve(held.size());
  for (const py::handle child : held) names.push_back(read_frame(child, "each child"));

  const auto transforms = cache.lookup_many(read_frame(parent, "parent"), names, read_query(stamp, max_age, now));
  NewArray<double> matrices = new_doubles({std::ssize(transforms), 4, 4});
  for (std::size_t row = 0; row < transforms.size(); ++row) write_matrix(transforms[row], matrices.data + 16 * row);
  return std::move(matrices.object);
}

py::array_t<double> xyz_xyzw(const py::array_t<double, py::array::c_style | py::array::forcecast>& poses) {
  std::vector<py::ssize_t> shape(poses.shape(), poses.shape() + poses.ndim());
  if (shape.size() < 2 || shape.back() != 4 || shape[shape.size() - 2] != 4) throw InputError("poses must be 4x4");
  shape.pop_back();
  shape.back() = 7;
  py::array_t<double> rows(shape);
  for (py::ssize_t index = 0; index < poses.size() / 16; ++index) {
    const Eigen::Map<const Eigen::Matrix<double, 4, 4, Eigen::RowMajor>> pose(poses.data() + 16 * index);
    const Eigen::Vector4d xyzw = Eigen::Quaterniond(pose.topLeftCorner<3, 3>()).coeffs().normalized();
    Eigen::Index largest = 0;
    xyzw.cwiseAbs().maxCoeff(&largest);
    double* row = rows.mutable_data() + 7 * index;
    for (int axis = 0; axis < 3; ++axis) row[axis] = pose(axis, 3);
    for (int part = 0; part < 4; ++part) row[3 + part] = xyzw[largest] < 0 ? -xyzw[part] : xyzw[part];
  }
  return rows;
}

}  // namespace

void bind_frames(py::module_& module) {
  module.def("xyz_xyzw", &xyz_xyzw, py::arg("poses"),
             "Turns `poses` (..., 4, 4) into positions and unit quaternions (..., 7), whose largest part is positive.");
  using namespace py::literals;
  const TransformCacheOptions defaults;

  py::class_<TransformCache> cache(module, "TransformCache", doc::kTransformCache);
  cache
      .def(
          py::init([](double history, double max_delay, std::int64_t max_samples, std::int64_t max_frames) {
            return std::make_unique<TransformCache>(TransformCacheOptions{history, max_delay, max_samples, max_frames});
          }),
          py::kw_only(), "history"_a = defaults.history, "max_delay"_a = defaults.max_delay,
          "max_samples"_a = defaults.max_samples, "max_frames"_a = defaults.max_frames)
      .def(
          "stamps",
          [](const TransformCache& self, std::string_view parent, const std::vector<std::string>& children,
             std::optional<Stamp> now) {
            return self.stamps(parent, std::vector<std::string_view>(children.begin(), children.end()), now);
          },
          "parent"_a, "children"_a, py::kw_only(), "now"_a = py::none(), doc::kStamps)
      .def("frames", &TransformCache::frames, "The names of all frames, sorted.")
      .def("forget", &TransformCache::forget, "frame"_a, "Drops all that is known of where `frame` is.")
      .def("reset", &TransformCache::reset, "Starts a new epoch, keeping only the static edges.")
      .def("clear", &TransformCache::clear, "Starts a new epoch, keeping nothing.")
      .def_property_readonly("epoch", &TransformCache::epoch,
                             "A count that rises each time the whole tree starts over.")
      .def_property_readonly("newest_stamp", &TransformCache::newest_stamp,
                             "The newest stamp of any moving edge in this epoch [ns], or None.");

  def_fast<set>(cache, "set", {"parent", "child", "stamp", "xyz", "xyzw", "*", "static=False"}, doc::kSet);
  def_fast<ingest>(cache, "ingest", {"cdr", "*", "static=False"}, doc::kIngest);
  def_fast<lookup>(cache, "lookup", {"parent", "child", "stamp=None", "*", "max_age=None", "now=None"}, doc::kLookup);
  def_fast<lookup_many>(cache, "lookup_many", {"parent", "children", "stamp=None", "*", "max_age=None", "now=None"},
                        doc::kLookupMany);
}

}  // namespace duomind::bindings
