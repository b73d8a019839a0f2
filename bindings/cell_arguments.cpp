#include "cell_arguments.hpp"

#include "duomind/motion/checks.hpp"

namespace duomind::bindings {
namespace {

template <class Items, class NameOf>
int index_of(const Items& items, py::handle name, const char* kind, const NameOf& name_of) {
  if (py::isinstance<py::str>(name)) {
    const auto found = std::ranges::find(items, name.cast<std::string_view>(), name_of);
    if (found != items.end()) return static_cast<int>(found - items.begin());
  }
  constexpr int kMostListed = 20;
  std::string known;
  for (int index = 0; index < std::min<int>(std::ssize(items), kMostListed); ++index) {
    known += (index == 0 ? "" : ", ") + std::string(name_of(items[index]));
  }
  throw InputError(std::string("unknown ") + kind + " " + py::repr(name).cast<std::string>() + "; the cell has " +
                   (items.empty() ? "none" : known) + (items.size() > kMostListed ? " and more" : ""));
}

}  // namespace

int arm_index(const Scene& scene, py::handle name) {
  return index_of(scene.arms, name, "arm", [](const ArmModel& arm) { return std::string_view(arm.name()); });
}

int obstacle_index(const Scene& scene, py::handle name) {
  return index_of(scene.obstacles, name, "fixture or object",
                  [](const Obstacle& obstacle) { return std::string_view(obstacle.name); });
}

int object_index(const Scene& scene, py::handle name) {
  const auto first = std::ranges::find_if(scene.obstacles, [](const Obstacle& obstacle) { return obstacle.mass > 0; });
  return static_cast<int>(first - scene.obstacles.begin()) +
         index_of(std::span(first, scene.obstacles.end()), name, "object",
                  [](const Obstacle& obstacle) { return std::string_view(obstacle.name); });
}

py::ssize_t row_length(const Scene& scene) {
  return std::ranges::max_element(scene.arms, {}, &ArmModel::joint_count)->joint_count();
}

Config read_config(const ArmModel& arm, py::handle joints, const char* name, double width) {
  const Doubles values(joints, name, {arm.joint_count()});
  Config config = Config::Zero();
  std::copy_n(values.data(), arm.joint_count(), config.data());
  config[kWidth] = width;
  return config;
}

Config read_target(const ArmModel& arm, const double* joints) {
  Config config = Config::Zero();
  std::copy_n(joints, arm.joint_count(), config.data());
  check_target(arm, config);
  return config;
}

std::vector<Pose> read_poses(py::handle poses, const char* name) {
  const auto values = Doubles::one_or_batch(poses, name, {4, 4});
  values.require_rigid();
  std::vector<Pose> result(values.count());
  for (py::ssize_t index = 0; index < values.count(); ++index)
    result[index] = load_pose(values.data() + index * kPoseSize);
  return result;
}

std::vector<Touch> read_touches(const Scene& scene, const py::dict& touches) {
  std::vector<Touch> result;
  for (const auto [name, part] : touches) {
    const auto bodies = read_choice<BodyMask>(
        part, "part of an arm",
        {{"load", kLoadBody}, {"fingers", kFingerBodies | kLoadBody}, {"gripper", kGripperBodies}});
    result.push_back({obstacle_index(scene, name), bodies});
  }
  return result;
}

py::object to_array(const ArmModel& arm, const Config& config) { return to_array(config.data(), {arm.joint_count()}); }

py::object to_array(const ArmModel& arm, std::span<const Config> configs) {
  const auto rows = new_doubles({std::ssize(configs), arm.joint_count()});
  for (std::size_t row = 0; row < configs.size(); ++row) {
    std::copy_n(configs[row].data(), arm.joint_count(), rows.data + row * arm.joint_count());
  }
  return rows.object;
}

py::object describe(const Scene& scene, int arm, const std::optional<Blocker>& blocker) {
  if (!blocker) return py::none();
  constexpr std::array kKinds{"arm", "obstacle", "zone", "itself", "cloud"};
  py::tuple names = py::make_tuple(kKinds[static_cast<int>(blocker->kind)], blocker->name(scene),
                                   scene.arms[arm].body_name(blocker->body));
  if (blocker->kind != Blocker::Kind::kCloud) return names;
  return names + py::make_tuple(py::make_tuple(blocker->place.x, blocker->place.y, blocker->place.z));
}

}  // namespace duomind::bindings
