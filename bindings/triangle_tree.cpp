#include "duomind/geometry/triangle_tree.hpp"

#include "module.hpp"
#include "vectors.hpp"

namespace duomind::bindings {
namespace {

std::vector<TriangleTree::Corners> read_triangles(py::handle value) {
  const auto corners = Doubles::one_or_batch(value, "triangles", {3, 3});
  std::vector<TriangleTree::Corners> triangles(corners.count());
  for (py::ssize_t index = 0; index < 3 * corners.count(); ++index) {
    triangles[index / 3][index % 3] = Eigen::Vector3d(corners.data() + 3 * index);
  }
  return triangles;
}

py::object surface_distances(const TriangleTree& tree, py::handle points_argument) {
  const Vectors points(points_argument, "points");
  const auto distances = new_doubles({points.count()});
  for_each_row(points.count(), [&](py::ssize_t row) { distances.data[row] = tree.nearest(points[row]).distance; });
  return distances.object;
}

py::tuple cast_rays_at_surface(const TriangleTree& tree, py::handle origins, py::handle directions) {
  const Rays rays(origins, directions);
  const auto distances = new_doubles({rays.count()});
  const auto normals = new_doubles({rays.count(), 3});
  for_each_row(rays.count(), [&](py::ssize_t row) {
    const Hit hit = tree.cast_ray(rays.origin(row), rays.direction(row));
    distances.data[row] = hit.distance;
    store(hit.normal, normals, row);
  });
  return py::make_tuple(distances.object, normals.object);
}

py::tuple farthest(const TriangleTree& tree, py::handle triangles, double resolution) {
  const auto found = tree.farthest(read_triangles(triangles), resolution);
  return py::make_tuple(found.bound, to_array(found.point.data(), {3}), to_array(found.on_mesh.data(), {3}),
                        found.triangle);
}

}  // namespace

void bind_triangle_tree(py::module_& module) {
  using namespace py::literals;
  py::class_<TriangleTree>(module, "TriangleTree")
      .def(py::init([](py::handle triangles) { return TriangleTree(read_triangles(triangles)); }), "triangles"_a)
      .def("point_distances", &surface_distances, "points"_a)
      .def("cast_rays", &cast_rays_at_surface, "origins"_a, "directions"_a)
      .def("farthest", &farthest, "triangles"_a, "resolution"_a);
}

}  // namespace duomind::bindings
