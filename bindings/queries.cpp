#include <pybind11/stl.h>

#include <numeric>

#include "duomind/geometry/shape_set.hpp"
#include "module.hpp"
#include "vectors.hpp"

namespace duomind::bindings {
namespace {

using Among = std::optional<std::vector<int>>;

/// Checked here, since the threads that share a batch must not throw.
std::vector<int> indices(const ShapeSet& set, Among among) {
  if (!among) {
    among.emplace(set.size());
    std::iota(among->begin(), among->end(), 0);
  }
  for (const int index : *among) std::ignore = set.at(index);
  return std::move(*among);
}

py::object point_distances(const Shape& shape, py::handle points_argument, double enough) {
  const Vectors points(points_argument, "points");
  const auto distances = new_doubles({points.count()});
  for_each_row(points.count(),
               [&](py::ssize_t row) { distances.data[row] = signed_distance(shape, points[row], enough); });
  return distances.object;
}

py::object support_points(const Shape& shape, py::handle directions_argument) {
  const Directions directions(directions_argument, "directions");
  const auto points = directions.batched() ? new_doubles({directions.count(), 3}) : new_doubles({3});
  for_each_row(directions.count(),
               [&](py::ssize_t row) { store(support_point(shape, directions.unit(row)), points, row); });
  return points.object;
}

py::tuple proximities(const Shape& shape, py::handle poses_argument, const Shape& other, double enough) {
  const auto poses = Doubles::one_or_batch(poses_argument, "poses", {4, 4});
  poses.require_rigid();
  const auto distances = new_doubles({poses.count()});
  const auto vectors = new_doubles({poses.count(), 3, 3});
  {
    const py::gil_scoped_release released;
    Shape moved = shape;
    for (py::ssize_t row = 0; row < poses.count(); ++row) {
      moved.move_to(load_pose(poses.data() + row * kPoseSize));
      const ShapeProximity found = proximity(moved, other, enough);
      distances.data[row] = found.distance;
      double* next = vectors.data + 9 * row;
      for (const auto& [x, y, z] : {found.on_a, found.on_b, found.normal})
        next = std::ranges::copy(std::array{x, y, z}, next).out;
    }
  }
  return py::make_tuple(distances.object, vectors.object);
}

void move(ShapeSet& set, int first, py::handle poses_argument) {
  const auto poses = Doubles::one_or_batch(poses_argument, "poses", {4, 4});
  poses.require_rigid();
  for (int row = 0; row < poses.count(); ++row) set.move(first + row, load_pose(poses.data() + row * kPoseSize));
}

py::object extents(const ShapeSet& set) {
  constexpr int kColumns = 7;
  const auto table = new_doubles({set.size(), kColumns});
  for (int index = 0; index < set.size(); ++index) {
    const auto& [shape, outline, centre, top, bottom, radius, width] = set.at(index);
    std::ranges::copy(std::array{centre.x(), centre.y(), centre.z(), top, bottom, radius, width},
                      table.data + index * kColumns);
  }
  return table.object;
}

py::object outline_distances(const ShapeSet& set, py::handle xy, Among among, bool convex) {
  const auto points = Doubles::one_or_batch(xy, "xy", {2});
  const std::vector<int> shapes = indices(set, std::move(among));
  const auto distances = new_doubles({points.count(), std::ssize(shapes)});
  for_each_row(points.count(), [&](py::ssize_t row) {
    const Eigen::Vector2d point(points.data() + 2 * row);
    double* next = distances.data + row * std::ssize(shapes);
    for (const int index : shapes) {
      const Outline& outline = set.at(index).outline;
      *next++ = convex ? outline.convex_distance(point) : outline.distance(point);
    }
  });
  return distances.object;
}

py::tuple cast_rays(const ShapeSet& set, py::handle origins, py::handle directions, Among among) {
  const Rays rays(origins, directions);
  const std::vector<int> shapes = indices(set, std::move(among));
  const auto distances = new_doubles({rays.count()});
  const auto normals = new_doubles({rays.count(), 3});
  const auto hit_shapes = new_doubles({rays.count()});
  for_each_row(rays.count(), [&](py::ssize_t row) {
    const auto hit = set.cast_ray(rays.origin(row), rays.direction(row), shapes);
    distances.data[row] = hit.distance;
    hit_shapes.data[row] = hit.shape;
    store(hit.normal, normals, row);
  });
  return py::make_tuple(distances.object, normals.object, hit_shapes.object.attr("astype")("intp"));
}

py::object cast_shapes(const ShapeSet& set, const Shape& moving, py::handle direction_argument, Among among) {
  const Directions direction(direction_argument, "direction");
  if (direction.batched()) throw InputError("direction must be one vector");
  const std::vector<int> shapes = indices(set, std::move(among));
  const auto distances = new_doubles({std::ssize(shapes)});
  double* next = distances.data;
  for (const int index : shapes) *next++ = cast_shape(moving, direction.unit(0), set.at(index).shape).distance;
  return distances.object;
}

py::list overlaps(const ShapeSet& set, const ShapeSet& others, double depth) {
  py::list rows;
  for (const ShapeSet::Overlap& pair : set.overlaps(others, depth)) {
    rows.append(py::make_tuple(pair.shape_a, pair.shape_b, -pair.distance, pair.piece_a, pair.piece_b));
  }
  return rows;
}

}  // namespace

void bind_queries(py::module_& module) {
  using namespace py::literals;
  py::reinterpret_borrow<py::class_<Shape>>(module.attr("Shape"))
      .def("point_distances", &point_distances, "points"_a, "enough"_a = kUnbounded)
      .def("support_points", &support_points, "directions"_a)
      .def("proximities", &proximities, "poses"_a, "other"_a, "enough"_a = kUnbounded);
  py::class_<ShapeSet>(module, "ShapeSet")
      .def(py::init([](const std::vector<Shape>& shapes) { return ShapeSet(shapes); }), "shapes"_a)
      .def("copy", [](const ShapeSet& self) { return self; })
      .def(
          "shape", [](const ShapeSet& self, int index) { return self.at(index).shape; }, "index"_a)
      .def("move", &move, "first"_a, "poses"_a)
      .def("extents", &extents)
      .def("outline_distances", &outline_distances, "xy"_a, "among"_a = py::none(), "convex"_a = false)
      .def("cast_rays", &cast_rays, "origins"_a, "directions"_a, "among"_a = py::none())
      .def("cast_shape", &cast_shapes, "moving"_a, "direction"_a, "among"_a = py::none())
      .def("overlaps", &overlaps, "others"_a, "depth"_a);
}

}  // namespace duomind::bindings
