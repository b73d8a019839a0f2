#include <pybind11/stl.h>

#include "cell_arguments.hpp"
#include "common/parallel.hpp"
#include "docstrings.hpp"
#include "duomind/common/errors.hpp"
#include "duomind/geometry/clearance.hpp"
#include "module.hpp"
#include "motion/path_search.hpp"
#include "motion/reach.hpp"

namespace duomind::bindings {
namespace {

using Spheres = std::vector<std::array<double, 4>>;
using Obstacles = std::vector<std::tuple<std::string, Shape, double>>;
using Zones = std::vector<std::pair<std::string, Solid>>;

std::vector<Sphere> to_spheres(const Spheres& rows) {
  std::vector<Sphere> spheres;
  for (const auto& [x, y, z, radius] : rows) spheres.push_back({{x, y, z}, radius});
  return spheres;
}

Solid make_solid(py::handle kind, const std::array<double, 3>& half_extents, py::handle pose) {
  const auto shape = read_choice<SolidKind>(
      kind, "kind of solid",
      {{"box", SolidKind::kBox}, {"cylinder", SolidKind::kCylinder}, {"sphere", SolidKind::kSphere}});
  return {shape, Eigen::Vector3d(half_extents.data()), read_pose(pose, "pose")};
}

Solid make_hull(py::handle vertices_argument, py::handle pose) {
  const auto rows = Doubles::one_or_batch(vertices_argument, "vertices", {3});
  std::vector<Eigen::Vector3d> vertices;
  for (py::ssize_t row = 0; row < rows.count(); ++row) vertices.emplace_back(rows.data() + 3 * row);
  return {vertices, read_pose(pose, "pose")};
}

py::object point_array(const Vec3<double>& point) {
  const auto array = new_doubles({3});
  std::ranges::copy(std::array{point.x, point.y, point.z}, array.data);
  return array.object;
}

py::tuple solid_proximity(const Solid& self, const Solid& other) {
  const Proximity found = proximity(self, other);
  return py::make_tuple(found.distance, point_array(found.on_a), point_array(found.on_b));
}

ArmShapes make_shapes(const std::vector<Spheres>& links, const Spheres& hand, const std::vector<Solid>& tool,
                      const Spheres& left_finger, const Spheres& right_finger, const std::array<double, 3>& opening,
                      double max_width, double width_speed, std::vector<std::pair<int, int>> self_pairs,
                      const std::vector<std::pair<int, std::shared_ptr<Mesh>>>& meshes,
                      std::vector<std::pair<int, int>> mesh_pairs, std::vector<std::pair<int, int>> tight_pairs) {
  ArmShapes shapes{{},
                   to_spheres(hand),
                   {},
                   to_spheres(left_finger),
                   to_spheres(right_finger),
                   Eigen::Vector3d(opening.data()),
                   max_width,
                   width_speed,
                   std::move(self_pairs)};
  for (const auto& [body, mesh] : meshes) shapes.meshes.push_back({body, mesh});
  shapes.mesh_pairs = std::move(mesh_pairs);
  shapes.tight_pairs = std::move(tight_pairs);
  for (const Spheres& link : links) shapes.links.push_back(to_spheres(link));
  for (const Solid& solid : tool) {
    std::ranges::copy(cover(solid, Body::kMaxSpheres / static_cast<int>(tool.size())), std::back_inserter(shapes.tool));
  }
  return shapes;
}

std::shared_ptr<Mesh> make_mesh(py::handle value) {
  const auto corners = Doubles::one_or_batch(value, "triangles", {3, 3});
  std::vector<Triangle> triangles(corners.count());
  const double* next = corners.data();
  for (Triangle& triangle : triangles) {
    for (Eigen::Vector3d& corner : triangle) corner = Eigen::Vector3d(std::exchange(next, next + 3));
  }
  return std::make_shared<Mesh>(std::move(triangles));
}

py::object mesh_clears(const Mesh& self, const Mesh& other, py::handle X_self_other, float distance) {
  const auto poses = Doubles::one_or_batch(X_self_other, "X_self_other", {4, 4});
  const NewArray<bool> clear = new_bools({poses.count()});
  for (py::ssize_t index = 0; index < poses.count(); ++index) {
    const auto pose = to_rigid<float>(load_pose(poses.data() + index * kPoseSize));
    clear.data[index] = self.least_gap(other, {nullptr, pose, pose, 0, 0}, distance, distance) >= distance;
  }
  return clear.object;
}

/// Each part is a mass, its centre, and its inertia about that as xx, xy, xz, yy, yz, zz.
Drive make_drive(const std::vector<std::tuple<double, std::array<double, 3>, std::array<double, 6>>>& parts,
                 float rotor, float torque) {
  Drive drive{{}, rotor, torque};
  for (const auto& [mass, centre, entries] : parts) {
    const auto [xx, xy, xz, yy, yz, zz] = entries;
    drive.link = drive.link + Inertia::at(mass, Eigen::Vector3d(centre.data()),
                                          Eigen::Matrix3d{{xx, xy, xz}, {xy, yy, yz}, {xz, yz, zz}});
  }
  return drive;
}

Scene make_scene(std::vector<ArmModel> arms, const Obstacles& obstacles, const Zones& zones, float arm_margin,
                 float obstacle_margin) {
  Scene scene{std::move(arms), {}, {}, arm_margin, obstacle_margin};
  for (const auto& [name, shape, mass] : obstacles) scene.obstacles.push_back({name, shape, mass});
  for (const auto& [name, solid] : zones) scene.zones.push_back({name, solid});
  scene.check();
  return scene;
}

py::object arm_clearance(const Scene& scene, py::handle Q_argument) {
  const py::ssize_t stride = row_length(scene);
  const auto Q = Doubles::one_or_batch(Q_argument, "Q", {std::ssize(scene.arms), stride});
  if (!Q.batched()) {
    double distance = 0;
    clearance(scene, Q.data(), static_cast<int>(stride), {&distance, 1});
    return py::float_(distance);
  }
  const auto distances = new_doubles({Q.count()});
  {
    const py::gil_scoped_release released;
    parallel_for(Q.count(), 128, [&](std::size_t first, std::size_t end) {
      clearance(scene, Q.data() + first * scene.arms.size() * stride, static_cast<int>(stride),
                {distances.data + first, end - first});
    });
  }
  return distances.object;
}

/// For planning: these obstacles, and no other arm.
Surroundings among(const Scene& scene, std::vector<Shape> obstacles) {
  Surroundings surroundings(scene);
  surroundings.obstacles = std::move(obstacles);
  surroundings.held.resize(surroundings.obstacles.size());
  surroundings.pad = kPlanningPad;
  return surroundings;
}

std::vector<bool> free_postures(const Scene& scene, py::handle arm, py::handle joints, double width,
                                std::vector<Shape> obstacles) {
  const Surroundings surroundings = among(scene, std::move(obstacles));
  FreeSpace space(surroundings, arm_index(scene, arm), {}, 0);
  const auto rows = Doubles::one_or_batch(joints, "joints", {space.arm().joint_count()});
  std::vector<bool> free;
  for (py::ssize_t row = 0; row < rows.count(); ++row) {
    Config config = read_target(space.arm(), rows.data() + row * space.arm().joint_count());
    config[kWidth] = width;
    free.push_back(!space.blocker_at(config));
  }
  return free;
}

std::optional<int> reaches(const Scene& scene, py::handle arm, py::handle poses, double width,
                           const std::array<double, 3>& lift, std::vector<Shape> obstacles) {
  const Surroundings surroundings = among(scene, std::move(obstacles));
  FreeSpace space(surroundings, arm_index(scene, arm), {}, 0);
  return first_reachable(space, read_poses(poses, "poses"), width, Eigen::Vector3d(lift.data()));
}

py::object find_path(const Scene& scene, py::handle arm_name, py::handle start_argument, py::handle goal_argument) {
  const int index = arm_index(scene, arm_name);
  const ArmModel& arm = scene.arms[index];
  const auto read = [&](py::handle joints, const char* name) {
    Config config = read_target(arm, Doubles(joints, name, {arm.joint_count()}).data());
    config[kWidth] = arm.max_width();
    return config;
  };
  const Config start = read(start_argument, "start");
  const Config goal = read(goal_argument, "goal");
  std::vector<Config> corners;
  {
    const py::gil_scoped_release released;
    const Surroundings surroundings(scene);
    FreeSpace space(surroundings, index, {}, 0);
    if (const auto blocker = space.blocker_at(goal)) {
      const std::string what = blocker->kind == Blocker::Kind::kItself ? "the rest of the arm" : blocker->name(scene);
      throw InputError(arm.name() + ": the goal is not free; its " + arm.body_name(blocker->body) + " is too near " +
                       what);
    }
    corners = search_path(space, start, goal, 0);
  }
  return corners.empty() ? py::none() : to_array(arm, corners);
}

}  // namespace

void bind_scene(py::module_& module) {
  using namespace py::literals;
  py::class_<Solid>(module, "Solid")
      .def(py::init(&make_solid), "kind"_a, "half_extents"_a, "pose"_a)
      .def_static("hull", &make_hull, "vertices"_a, "pose"_a)
      .def("proximity", &solid_proximity, "other"_a);
  py::class_<Shape>(module, "Shape")
      .def(py::init<const Solid&, const std::vector<Solid>&, const std::vector<Solid>&>(), "main"_a,
           "walls"_a = py::tuple(), "parts"_a = py::tuple())
      .def(
          "moved_to",
          [](Shape self, py::handle pose) {
            self.move_to(read_pose(pose, "pose"));
            return self;
          },
          "pose"_a);
  py::class_<Mesh, std::shared_ptr<Mesh>>(module, "Mesh")
      .def(py::init(&make_mesh), "triangles"_a)
      .def("clears", &mesh_clears, "other"_a, "X_self_other"_a, "distance"_a);
  py::class_<ArmShapes>(module, "ArmShapes")
      .def(py::init(&make_shapes), py::kw_only(), "links"_a, "hand"_a, "tool"_a, "left_finger"_a, "right_finger"_a,
           "opening_direction"_a, "max_width"_a, "width_speed"_a, "self_pairs"_a, "meshes"_a = py::tuple(),
           "mesh_pairs"_a = py::tuple(), "tight_pairs"_a = py::tuple());
  module.attr("GRIPPER_BODIES") =
      py::dict("hand"_a = kHand, "left_finger"_a = kLeftFinger, "right_finger"_a = kRightFinger);
  py::class_<Drive>(module, "Drive").def(py::init(&make_drive), "parts"_a, py::kw_only(), "rotor"_a, "torque"_a);
  py::class_<ArmModel>(module, "ArmModel")
      .def(py::init([](std::string name, const Chain& robot, py::handle X_world_base, const ArmShapes& shapes,
                       std::vector<Drive> drives, double speed, float at_rest, float per_speed, float stop_reaction,
                       float stop_braking, float stop_extrapolation, bool stepwise_fingers, int shared_base,
                       std::vector<int> supports, std::map<int, std::string> body_names) {
             return ArmModel(std::move(name), robot, read_pose(X_world_base, "X_world_base"), shapes, std::move(drives),
                             speed,
                             {at_rest, per_speed, stop_reaction, stop_braking, stepwise_fingers, stop_extrapolation},
                             {shared_base, std::move(supports), std::move(body_names)});
           }),
           "name"_a, "robot"_a, "X_world_base"_a, "shapes"_a, "drives"_a, py::kw_only(), "speed"_a,
           "tracking_at_rest"_a, "tracking_per_speed"_a, "stop_reaction"_a, "stop_braking"_a,
           "stop_extrapolation"_a = 0, "stepwise_fingers"_a, "shared_base"_a = -1, "supports"_a = py::tuple(),
           "body_names"_a = py::dict());

  py::class_<Scene, std::shared_ptr<Scene>>(module, "Scene", doc::kScene)
      .def(py::init(&make_scene), "arms"_a, "obstacles"_a, "zones"_a, py::kw_only(), "arm_margin"_a,
           "obstacle_margin"_a)
      .def("_free_postures", &free_postures, "arm"_a, "joints"_a, py::kw_only(), "width"_a, "obstacles"_a)
      .def("_first_reachable", &reaches, "arm"_a, "poses"_a, py::kw_only(), "width"_a, "lift"_a, "obstacles"_a)
      .def("clearance", &arm_clearance, "Q"_a, doc::kClearance)
      .def("find_path", &find_path, "arm"_a, "start"_a, "goal"_a, doc::kFindPath);
}

}  // namespace duomind::bindings
