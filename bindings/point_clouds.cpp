#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include "controller_access.hpp"
#include "duomind/common/errors.hpp"
#include "module.hpp"

namespace duomind::bindings {
namespace {

using Floats = py::array_t<float, py::array::c_style | py::array::forcecast>;

std::span<const float> values(const Floats& array) { return {array.data(), static_cast<std::size_t>(array.size())}; }

KnownGeometry known_geometry(const Controller& controller, Stamp from, Stamp to, const py::iterable& object_poses) {
  std::vector<std::vector<Pose>> earlier;
  for (const py::handle poses : object_poses) earlier.push_back(read_poses(poses, "object_poses"));
  return locked_between_ticks(controller, [&] { return controller.known_geometry(from, to, earlier); });
}

FilteredCloud from_points(const Floats& points, const KnownGeometry& known, const CloudSettings& settings) {
  if (points.ndim() != 2 || points.shape(1) != 3) throw InputError("points must be (N, 3)");
  const py::gil_scoped_release released;
  return filter_points(values(points), known, settings);
}

FilteredCloud from_depth(const Floats& depths, std::array<float, 4> lens, py::handle X_world_camera,
                         const PointCloud* earlier, const KnownGeometry& known, const CloudSettings& settings) {
  if (depths.ndim() != 2) throw InputError("depths must be (height, width)");
  const auto [fx, fy, cx, cy] = lens;
  const DepthImage image{
      values(depths), static_cast<int>(depths.shape(1)), fx, fy, cx, cy, read_pose(X_world_camera, "X_world_camera")};
  const py::gil_scoped_release released;
  return filter_depth(image, earlier, known, settings);
}

void set_clouds(Controller& controller, const std::vector<std::shared_ptr<PointCloud>>& given) {
  PointClouds clouds(given.begin(), given.end());
  const py::gil_scoped_release released;
  // The old ones come back, and are freed once the tick may go on.
  const PointClouds old = locked(controller, [&] { return controller.exchange_clouds(std::move(clouds)); });
}

py::object centres(const PointCloud& cloud) {
  const auto rows = new_doubles({std::ssize(cloud.voxels()), 3});
  double* value = rows.data;
  for (const Voxel& voxel : cloud.voxels()) {
    for (const int index : voxel.index) *value++ = (index + 0.5) * cloud.side();
  }
  return rows.object;
}

}  // namespace

void bind_point_clouds(py::module_& module) {
  using namespace py::literals;
  py::class_<CloudSettings>(module, "CloudSettings", "How points become voxels.")
      .def(py::init<float, float, int>(), py::kw_only(), "voxel"_a, "padding"_a, "min_points"_a);
  py::class_<KnownGeometry>(module, "KnownGeometry", "What stood in a controller's cell between two stamps.")
      .def(py::init(&known_geometry), "controller"_a, "start"_a, "end"_a, "object_poses"_a);
  py::class_<PointCloud, std::shared_ptr<PointCloud>>(module, "PointCloud", "Occupied voxels.")
      .def("__len__", [](const PointCloud& self) { return self.voxels().size(); })
      .def_property_readonly("centres", &centres, "Of its voxels, (N, 3) in the world.");
  py::class_<FilteredCloud>(module, "FilteredCloud", "A cloud, and what became of the points that it was made of.")
      .def_readonly("cloud", &FilteredCloud::cloud, "The voxels that are left.")
      .def_readonly("points", &FilteredCloud::points, "How many were finite.")
      .def_readonly("far", &FilteredCloud::far, "How many lay out of reach.")
      .def_readonly("known", &FilteredCloud::known, "How many lay on an arm, a fixture or an object.")
      .def_readonly("strays", &FilteredCloud::strays, "How many stood alone.");
  module.def("filter_points", &from_points, "points"_a, "known"_a, "settings"_a,
             "The voxels of `points`, (N, 3) in the world, that `known` does not explain.");
  module.def("filter_depth", &from_depth, "depths"_a, "lens"_a, "X_world_camera"_a, "earlier"_a, "known"_a,
             "settings"_a, "The same for `depths` [m] through a `lens` of fx, fy, cx and cy, with what they hide.");
  module.def("set_clouds", &set_clouds, "controller"_a, "clouds"_a,
             "Makes `clouds` obstacles for `controller`, in place of those that were.");
}

}  // namespace duomind::bindings
