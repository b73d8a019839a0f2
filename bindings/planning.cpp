#include <pybind11/native_enum.h>
#include <pybind11/stl.h>

#include "cell_arguments.hpp"
#include "duomind/common/errors.hpp"
#include "duomind/control/planning_scene.hpp"

namespace duomind::bindings {
namespace {

/// From None, or an object with `direction`, `length`, `width` and `touches`.
Corridor read_corridor(const Scene& scene, py::handle corridor) {
  if (corridor.is_none()) return {};
  const py::object direction = corridor.attr("direction");
  return {Eigen::Vector3d(Doubles(direction, "direction", {3}).data()), corridor.attr("length").cast<double>(),
          corridor.attr("width").cast<std::optional<double>>(), read_touches(scene, corridor.attr("touches"))};
}

/// From an object with the fields of `planning.move_request.MoveRequest`.
MoveRequest read_request(const Scene& scene, int index, py::handle source) {
  const ArmModel& arm = scene.arms[index];
  MoveRequest request;
  request.arm = index;
  Transfer& transfer = request.transfer;
  if (const py::object poses = source.attr("poses"); !poses.is_none())
    transfer.X_world_tool = read_poses(poses, "pose");
  if (const py::object joints = source.attr("joints"); !joints.is_none()) {
    const auto rows = Doubles::one_or_batch(joints, "joints", {arm.joint_count()});
    for (py::ssize_t row = 0; row < rows.count(); ++row) {
      transfer.configs.push_back(read_target(arm, rows.data() + row * arm.joint_count()));
    }
  }
  if (const py::object path = source.attr("path"); !path.is_none()) {
    transfer.X_world_path = read_poses(path, "path");
    if (transfer.X_world_path.empty()) throw InputError("a path needs a pose");
  }
  transfer.any_heading = source.attr("any_heading").cast<bool>();
  transfer.departure = read_corridor(scene, source.attr("departure"));
  transfer.approach = read_corridor(scene, source.attr("approach"));
  transfer.width = source.attr("width").cast<std::optional<double>>();
  transfer.straight = source.attr("straight").cast<bool>();
  transfer.match = source.attr("position_only").cast<bool>() ? Match::kPosition : Match::kPose;
  transfer.pace = source.attr("pace").cast<double>();
  transfer.speed = source.attr("speed").cast<std::optional<double>>();
  request.max_force = source.attr("max_force").cast<double>();
  request.until_force = source.attr("until_force").cast<double>();
  transfer.outside_zones = source.attr("outside_zones").cast<bool>();
  request.dwell = source.attr("dwell").cast<double>();
  request.drop = source.attr("drop").cast<double>();
  transfer.final_width = source.attr("final_width").cast<std::optional<double>>();
  using Grip = MoveRequest::Grip;
  request.grip = read_choice<Grip>(source.attr("grip"), "grip",
                                   {{"keep", Grip::kKeep}, {"grasp", Grip::kGrasp}, {"release", Grip::kRelease}});
  if (const py::object object = source.attr("object"); !object.is_none())
    request.object = obstacle_index(scene, object);
  return request;
}

/// A named tuple of three, with `pose` as an attribute alone.
py::handle plan_type() {
  static std::array<PyStructSequence_Field, 5> fields{
      {{"move", nullptr}, {"failure", nullptr}, {"blocker", nullptr}, {"pose", nullptr}, {nullptr, nullptr}}};
  static PyStructSequence_Desc description{"duomind_core._core.MovePlan", "A move, or why there is none.",
                                           fields.data(), 3};
  static PyTypeObject* const type = PyStructSequence_NewType(&description);
  return reinterpret_cast<PyObject*>(type);
}

py::object plan(const PlanningScene& planning_scene, py::handle arm, py::handle source, std::uint64_t seed,
                bool through_arms, const py::iterable& except_arms, std::vector<Move> make_room_for) {
  MoveRequest request = read_request(planning_scene.scene(), arm_index(planning_scene.scene(), arm), source);
  request.transfer.seed = seed;
  request.through_arms = through_arms;
  for (const py::handle other : except_arms) request.except_arms |= bit(arm_index(planning_scene.scene(), other));
  request.make_room_for = std::move(make_room_for);
  MovePlan result;
  {
    const py::gil_scoped_release released;
    result = planning_scene.plan(request);
  }
  return plan_type()(py::make_tuple(std::move(result.move), result.failure,
                                    describe(planning_scene.scene(), request.arm, result.blocker),
                                    result.pose < 0 ? std::nullopt : std::optional(result.pose)));
}

py::tuple plan_together(const PlanningScene& planning_scene, const std::array<py::object, 2>& arms,
                        const std::array<py::object, 2>& sources) {
  const Scene& scene = planning_scene.scene();
  const auto read = [&](int part) { return read_request(scene, arm_index(scene, arms[part]), sources[part]); };
  const std::array requests{read(0), read(1)};
  const std::vector<MovePlan> plans = planning_scene.plan_together(requests);
  std::vector<Move> moves;
  for (const MovePlan& plan : plans) {
    if (plan.move) moves.push_back(*plan.move);
  }
  const MovePlan& first = plans.front();
  return py::make_tuple(moves, first.failure, describe(scene, first.arm, first.blocker), scene.arms[first.arm].name());
}

std::optional<MoveGroup> plan_group(const PlanningScene& planning_scene, const py::dict& sources) {
  const Scene& scene = planning_scene.scene();
  std::vector<MoveRequest> requests;
  for (const auto& [arm, source] : sources) requests.push_back(read_request(scene, arm_index(scene, arm), source));
  const py::gil_scoped_release released;
  return planning_scene.plan_group(std::move(requests));
}

std::unique_ptr<PlanningScene> after(const PlanningScene& planning_scene, const std::vector<Move>& moves,
                                     const py::dict& poses) {
  auto later = std::make_unique<PlanningScene>(planning_scene);
  later->forget_clouds();
  for (const Move& move : moves) later->apply(move);
  for (const auto& [name, pose] : poses) {
    later->move_obstacle(obstacle_index(later->scene(), name), read_poses(pose, "pose").at(0));
  }
  return later;
}

}  // namespace

void bind_planning(py::module_& module) {
  using namespace py::literals;
  py::native_enum<PlanFailure>(module, "PlanFailure", "enum.Enum", "Why no move was planned.")
      .value("NONE", PlanFailure::kNone)
      .value("CANNOT_DEPART", PlanFailure::kCannotDepart)
      .value("GOAL_NOT_FREE", PlanFailure::kGoalNotFree)
      .value("GOAL_OUT_OF_REACH", PlanFailure::kGoalOutOfReach)
      .value("NO_PATH", PlanFailure::kNoPath)
      .value("LINE_OUT_OF_REACH", PlanFailure::kLineOutOfReach)
      .value("LINE_NOT_FREE", PlanFailure::kLineNotFree)
      .value("JOINT_LIMIT", PlanFailure::kJointLimit)
      .value("FINGERS_BLOCKED", PlanFailure::kFingersBlocked)
      .value("LOAD_NOT_SHARED", PlanFailure::kLoadNotShared)
      .value("CARRY_GOAL_OUT_OF_REACH", PlanFailure::kCarryGoalOutOfReach)
      .value("CARRY_OUT_OF_REACH", PlanFailure::kCarryOutOfReach)
      .value("CARRY_NOT_FREE", PlanFailure::kCarryNotFree)
      .value("CARRIERS_MEET", PlanFailure::kCarriersMeet)
      .value("CARRY_CROSSES_ZONE", PlanFailure::kCarryCrossesZone)
      .value("PATH_OUT_OF_REACH", PlanFailure::kPathOutOfReach)
      .value("PATH_NEEDS_NEW_POSTURE", PlanFailure::kPathNeedsNewPosture)
      .value("PATH_NOT_FREE", PlanFailure::kPathNotFree)
      .value("PATH_TOO_FAST", PlanFailure::kPathTooFast)
      .value("PATH_TOO_NEAR", PlanFailure::kPathTooNear)
      .finalize();
  module.attr("MovePlan") = plan_type();

  py::class_<Move>(module, "Move")
      .def_property_readonly(
          "seconds", [](const Move& move) { return static_cast<double>(move.points.size() - 1) * kTickSeconds; })
      .def_property_readonly("points",
                             [](const Move& move) {
                               static_assert(sizeof(Config) == kConfigSize * sizeof(double));
                               return to_array(move.points.front().data(), {std::ssize(move.points), kConfigSize});
                             })
      .def_property_readonly("reserved",
                             [](const Move& move) { return std::pair(move.reserved.from, move.reserved.to); })
      .def_property_readonly("grip_point", [](const Move& move) { return move.grip_changes_at; });

  py::class_<MoveGroup>(module, "MoveGroup").def_readonly("moves", &MoveGroup::moves);

  py::class_<Ticket, std::shared_ptr<Ticket>>(module, "Ticket")
      .def_property_readonly("state",
                             [](const Ticket& ticket) {
                               return std::array{"open", "done", "cancelled"}[static_cast<int>(ticket.state.load())];
                             })
      .def_property_readonly("met",
                             [](const Ticket& ticket) -> py::object {
                               if (ticket.open() || !ticket.met) return py::none();
                               return py::make_tuple(to_array(ticket.met->X_world_tool),
                                                     to_array(ticket.met->force.data(), {3}));
                             })
      .def_property_readonly("progress", [](const Ticket& ticket) { return ticket.progress.load(); });

  py::class_<PlanningScene>(module, "PlanningScene")
      .def(
          "joints",
          [](const PlanningScene& self, py::handle arm) {
            const int index = arm_index(self.scene(), arm);
            return to_array(self.scene().arms[index], self.config(index));
          },
          "arm"_a)
      .def(
          "width",
          [](const PlanningScene& self, py::handle arm) { return self.config(arm_index(self.scene(), arm))[kWidth]; },
          "arm"_a)
      .def(
          "load",
          [](const PlanningScene& self, py::handle arm) -> std::optional<std::string> {
            const int object = self.load(arm_index(self.scene(), arm)).object;
            return object < 0 ? std::nullopt : std::optional(self.scene().obstacles[object].name);
          },
          "arm"_a)
      .def("poses",
           [](const PlanningScene& self) {
             const auto poses = new_doubles({std::ssize(self.scene().obstacles), 4, 4});
             for (int index = 0; index < std::ssize(self.scene().obstacles); ++index) {
               store_pose(self.obstacle(index).pose(), poses.data + static_cast<py::ssize_t>(index) * kPoseSize);
             }
             return poses.object;
           })
      .def(
          "crowding",
          [](const PlanningScene& self, py::handle arm, float slack) {
            const int index = arm_index(self.scene(), arm);
            return describe(self.scene(), index, self.crowding(index, slack));
          },
          "arm"_a, py::kw_only(), "slack"_a)
      .def("after", &after, "moves"_a, "poses"_a = py::dict())
      .def("plan_together", &plan_together, "arms"_a, "requests"_a)
      .def("plan_group", &plan_group, "requests"_a)
      .def("plan", &plan, "arm"_a, "request"_a, py::kw_only(), "seed"_a = 0, "through_arms"_a = false,
           "except_arms"_a = py::tuple(), "make_room_for"_a = std::vector<Move>{})
      .def(
          "arms_in_the_way",
          [](const PlanningScene& self, const Move& move) {
            std::vector<std::string> names;
            for (const int arm : self.arms_in_the_way(move)) names.push_back(self.scene().arms[arm].name());
            return names;
          },
          "move"_a);
}

}  // namespace duomind::bindings
