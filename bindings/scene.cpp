#include <pybind11/stl.h>

#include "cell_arguments.hpp"
#include "common/parallel.hpp"
#include "docstrings.hpp"
#include "duomind/common/errors.hpp"
#include "duomind/geometry/clearance.hpp"
#include "module.hpp"
#include "motion/path_search.hpp"
#include "motion/reach.hpp"
#include "vectors.hpp"

namespace duomind::bindings {
namespace {

using Pairs = std::vector<std::pair<int, int>>;
using Obstacles = std::vector<std::tuple<std::string, Shape, double>>;
using Zones = std::vector<std::pair<std::string, Solid>>;

Solid make_solid(py::handle kind, const std::array<double, 3>& half_extents, py::handle pose) {
  const auto shape = read_choice<SolidKind>(
      kind, "kind of solid",
      {{"box", SolidKind::kBox}, {"cylinder", SolidKind::kCylinder}, {"sphere", SolidKind::kSphere}});
  return {shape, Eigen::Vector3d(half_extents.data()), read_pose(pose, "pose")};
}

std::vector<Eigen::Vector3d> read_points(py::handle value, const char* name) {
  const Vectors rows(value, name);
  std::vector<Eigen::Vector3d> points(rows.count());
  for (py::ssize_t row = 0; row < rows.count(); ++row) points[row] = rows[row];
  return points;
}

Solid make_hull(py::handle vertices, py::handle pose) {
  return {read_points(vertices, "vertices"), read_pose(pose, "pose")};
}

Solid make_mesh(py::handle corners, py::handle vertices, py::handle faces_argument, py::handle pose) {
  std::vector<Face> faces;
  for (const Eigen::Vector3d& row : read_points(faces_argument, "faces")) {
    const Eigen::Vector3i indices = row.cwiseMax(-1).cwiseMin(1e9).cast<int>();
    faces.push_back({indices.x(), indices.y(), indices.z()});
  }
  return {read_points(corners, "corners"), read_points(vertices, "vertices"), faces, read_pose(pose, "pose")};
}

py::object point_array(const Vec3<double>& point) { return to_array(to_eigen(point).data(), {3}); }

py::tuple solid_proximity(const Solid& self, const Solid& other) {
  const Proximity found = proximity(self, other);
  return py::make_tuple(found.distance, point_array(found.on_a), point_array(found.on_b));
}

Body make_body(std::vector<Solid> pieces, const std::vector<std::tuple<int, float, float>>& rows) {
  std::vector<PieceTag> tags;
  tags.reserve(rows.size());
  for (const auto& [link, low, high] : rows) tags.push_back({link, {low, high}});
  return {std::move(pieces), std::move(tags)};
}

py::object body_spheres(const Body& self) {
  const auto rows = new_doubles({py::ssize_t{self.block_count} * kLanes, 4});
  double* next = rows.data;
  for (const auto& [centres, radii] : std::span(self.blocks).first(self.block_count)) {
    for (int lane = 0; lane < kLanes; ++lane)
      next = std::ranges::copy(std::array{centres.x[lane], centres.y[lane], centres.z[lane], radii[lane]}, next).out;
  }
  return rows.object;
}

py::object body_extents(const Body& self, py::handle directions_argument) {
  const Directions directions(directions_argument, "directions");
  const auto extents = new_doubles({directions.count()});
  const MovingPieces pieces(MovingBody{&self, kIdentity, kIdentity, 0, 0});
  for (py::ssize_t row = 0; row < directions.count(); ++row) {
    const Eigen::Vector3d unit = directions.unit(row);
    extents.data[row] = self.empty() ? -kUnbounded : to_eigen(pieces.support({unit.x(), unit.y(), unit.z()})).dot(unit);
  }
  return extents.object;
}

py::object body_clears(const Body& self, const Body& other, py::handle X_self_other, float distance,
                       py::handle widths_argument) {
  constexpr int kOffTheTick = 1'000'000;
  const auto poses = Doubles::one_or_batch(X_self_other, "X_self_other", {4, 4});
  std::optional<Doubles> widths;
  if (!widths_argument.is_none()) widths.emplace(widths_argument, "widths", ArrayShape{poses.count()});
  const NewArray<bool> clear = new_bools({poses.count()});
  for (py::ssize_t index = 0; index < poses.count(); ++index) {
    const auto pose = to_rigid<float>(load_pose(poses.data() + index * kPoseSize));
    WidthRange range;
    if (widths) range.low = range.high = static_cast<float>((*widths)[index]);
    const MovingBody ours{&self, kIdentity, kIdentity, 0, 0, range}, theirs{&other, pose, pose, 0, 0, range};
    clear.data[index] = length(pose.apply(other.centre) - self.centre) - self.radius - other.radius > distance ||
                        keeps_gap(theirs, ours, distance, {.budget = kOffTheTick});
  }
  return clear.object;
}

ArmShapes make_shapes(std::vector<Body> links, const Body& hand, const Body& tool, const Body& left_finger,
                      const Body& right_finger, const std::array<double, 3>& opening, double max_width,
                      double width_speed, Pairs self_pairs, const Pairs& exempt_links, const Pairs& tight_links) {
  ArmShapes shapes{std::move(links), hand,         tool,
                   left_finger,      right_finger, Eigen::Vector3d(opening.data()),
                   max_width,        width_speed,  std::move(self_pairs)};
  for (const auto& [link, other] : exempt_links) shapes.link_rules.set(link, other, LinkRules::Rule::kExempt);
  for (const auto& [link, other] : tight_links) shapes.link_rules.set(link, other, LinkRules::Rule::kTight);
  return shapes;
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

Scene with_objects(const Scene& other, const Obstacles& objects) {
  Scene scene{other.arms, {}, other.zones, other.arm_margin, other.obstacle_margin};
  std::ranges::copy_if(other.obstacles, std::back_inserter(scene.obstacles),
                       [](const Obstacle& obstacle) { return obstacle.mass <= 0; });
  for (const auto& [name, shape, mass] : objects) scene.obstacles.push_back({name, shape, mass});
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
                           const std::array<double, 3>& lift, std::vector<Shape> obstacles, float spare) {
  Surroundings surroundings = among(scene, std::move(obstacles));
  surroundings.pad += spare;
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
    // A move can turn to another goal posture, but this caller has only the one.
    corners = search_path(space, start, goal, 0, 4 * kSearchBudget);
    if (const auto blocker = corners.empty() ? space.blocker_at(goal) : std::nullopt) {
      const std::string what = blocker->kind == Blocker::Kind::kItself ? "the rest of the arm" : blocker->name(scene);
      throw InputError(arm.name() + ": the goal is not free; its " + arm.body_name(blocker->body) + " is too near " +
                       what);
    }
  }
  return corners.empty() ? py::none() : to_array(arm, corners);
}

}  // namespace

void bind_scene(py::module_& module) {
  using namespace py::literals;
  py::class_<Solid>(module, "Solid")
      .def(py::init(&make_solid), "kind"_a, "half_extents"_a, "pose"_a)
      .def_static("hull", &make_hull, "vertices"_a, "pose"_a)
      .def_static("mesh", &make_mesh, "corners"_a, "vertices"_a, "faces"_a, "pose"_a)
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
  py::class_<Body>(module, "Body")
      .def(py::init(&make_body), "pieces"_a = py::tuple(), "tags"_a = py::tuple())
      .def_property_readonly("spheres", &body_spheres)
      .def_readonly("reach", &Body::reach)
      .def(
          "moved", [](const Body& self, py::handle pose) { return self.moved(read_pose(pose, "X_new_old")); },
          "X_new_old"_a)
      .def("extents", &body_extents, "directions"_a)
      .def("clears", &body_clears, "other"_a, "X_self_other"_a, "distance"_a, "widths"_a = py::none());
  py::class_<ArmShapes>(module, "ArmShapes")
      .def(py::init(&make_shapes), py::kw_only(), "links"_a, "hand"_a, "tool"_a, "left_finger"_a, "right_finger"_a,
           "opening_direction"_a, "max_width"_a, "width_speed"_a, "self_pairs"_a, "exempt_links"_a = py::tuple(),
           "tight_links"_a = py::tuple());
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
      .def(py::init(&with_objects), "other"_a, "objects"_a)
      .def("_free_postures", &free_postures, "arm"_a, "joints"_a, py::kw_only(), "width"_a, "obstacles"_a)
      .def("_first_reachable", &reaches, "arm"_a, "poses"_a, py::kw_only(), "width"_a, "lift"_a, "obstacles"_a,
           "spare"_a)
      .def("clearance", &arm_clearance, "Q"_a, doc::kClearance)
      .def("find_path", &find_path, "arm"_a, "start"_a, "goal"_a, doc::kFindPath);
}

}  // namespace duomind::bindings
