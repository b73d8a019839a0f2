#include <pybind11/numpy.h>
#include <pybind11/stl.h>

#include "controller_access.hpp"
#include "docstrings.hpp"
#include "duomind/common/errors.hpp"
#include "duomind/control/planning_scene.hpp"
#include "module.hpp"

namespace duomind::bindings {
namespace {

using Stamps = py::array_t<Stamp, py::array::c_style | py::array::forcecast>;
using Unchecked = py::array_t<double, py::array::c_style | py::array::forcecast>;

Stamp read_nanoseconds(py::handle value, const char* name) {
  const Stamp stamp = PyLong_AsLongLong(value.ptr());
  if (stamp != -1 || PyErr_Occurred() == nullptr) return stamp;
  PyErr_Clear();
  throw InputError(py::str("{} must be a whole number of nanoseconds, not {!r}").format(name, value));
}

/// Measurements may hold NaN, which is a fault to handle and not an error to raise.
Unchecked read_measurement(py::handle value, const char* name, ArrayShape shape) {
  auto array = Unchecked::check_(value) ? py::reinterpret_borrow<Unchecked>(value) : Unchecked::ensure(value);
  if (!array || !std::ranges::equal(shape, std::span(array.shape(), array.ndim()))) {
    const Doubles refused(value, name, shape);
    throw InputError(std::string(name) + " must be an array of numbers");
  }
  return array;
}

py::object commands(const Controller& self) {
  const Scene& scene = self.first_scene();
  const py::ssize_t stride = row_length(scene);
  const auto Q = new_doubles({std::ssize(scene.arms), stride});
  locked(self, [&] {
    for (int arm = 0; arm < std::ssize(scene.arms); ++arm)
      std::copy_n(self.command(arm).data(), stride, Q.data + arm * stride);
  });
  return Q.object;
}

py::object tick(Controller& self, py::handle stamp_argument, py::handle Q_argument, py::handle measured_at,
                py::handle widths, py::handle forces) {
  const Scene& scene = self.first_scene();
  const py::ssize_t count = std::ssize(scene.arms);
  const py::ssize_t stride = row_length(scene);
  const Stamp stamp = read_nanoseconds(stamp_argument, "stamp");
  const Unchecked Q = read_measurement(Q_argument, "Q_measured", {count, stride});
  const bool stamp_each = PySequence_Check(measured_at.ptr()) != 0;
  if (stamp_each && static_cast<py::ssize_t>(py::len(measured_at)) != count) {
    throw InputError("measured_at must be one stamp, or one for each arm");
  }
  const py::object fingers = widths.is_none() ? py::object() : read_measurement(widths, "widths", {count});
  const py::object pushes = forces.is_none() ? py::object() : read_measurement(forces, "forces", {count, 3});
  thread_local std::vector<Measured> measured;
  measured.assign(count, {Config::Zero(), std::nullopt});
  for (py::ssize_t arm = 0; arm < count; ++arm) {
    Config& config = measured[arm].config;
    std::copy_n(Q.data() + arm * stride, scene.arms[arm].joint_count(), config.data());
    config[kWidth] = fingers ? py::reinterpret_borrow<Unchecked>(fingers).data()[arm] : std::nan("");
    if (pushes) measured[arm].force = Eigen::Vector3d(py::reinterpret_borrow<Unchecked>(pushes).data() + 3 * arm);
    if (measured_at.is_none()) continue;
    measured[arm].at =
        read_nanoseconds(stamp_each ? py::object(measured_at[py::int_(arm)]) : measured_at, "measured_at");
  }
  locked(self, [&] {
    if (!self.started()) self.start(stamp, measured);
    self.tick(stamp, measured);
  });
  return commands(self);
}

void set_joint_target(Controller& self, py::handle arm_name, py::handle q) {
  const int arm = arm_index(self.first_scene(), arm_name);
  const ArmModel& model = self.first_scene().arms[arm];
  const Config target = read_target(model, Doubles(q, "q", {model.joint_count()}).data());
  locked(self, [&] { self.stream_of_free_arm(arm).set_joints(target); });
}

void set_pose_target(Controller& self, py::handle arm_name, py::handle X_world) {
  const int arm = arm_index(self.first_scene(), arm_name);
  const Pose X_world_tool = read_pose(X_world, "X_world");
  locked(self, [&] { self.stream_of_free_arm(arm).set_pose(X_world_tool); });
}

void set_joint_chunk(Controller& self, py::handle arm_name, py::handle Q_argument, double period, py::handle widths) {
  const int arm = arm_index(self.first_scene(), arm_name);
  const ArmModel& model = self.first_scene().arms[arm];
  const auto Q = Doubles::one_or_batch(Q_argument, "Q", {model.joint_count()});
  Stream::check_chunk(Q.count(), period);
  std::vector<Config> actions;
  actions.reserve(Q.count());
  for (py::ssize_t row = 0; row < Q.count(); ++row)
    actions.push_back(read_target(model, Q.data() + row * model.joint_count()));
  if (!widths.is_none()) {
    const Doubles openings(widths, "widths", {Q.count()});
    for (py::ssize_t row = 0; row < Q.count(); ++row) actions[row][kWidth] = openings[row];
  }
  const bool has_widths = !widths.is_none();
  locked(self, [&] { self.stream_of_free_arm(arm).set_chunk(actions, period, has_widths); });
}

void set_object_poses(Controller& self, py::handle poses_argument) {
  const auto poses = read_poses(poses_argument, "poses");
  const auto first = std::ssize(self.scene()->obstacles) - std::ssize(poses);
  if (first < 0) throw InputError("there are more poses than objects");
  locked(self, [&] {
    for (py::ssize_t index = 0; index < std::ssize(poses); ++index)
      self.move_obstacle(static_cast<int>(first + index), poses[index]);
  });
}

void hold(Controller& self, py::handle arm_name, py::handle object_name) {
  const int arm = arm_index(self.first_scene(), arm_name);
  if (object_name.is_none()) return locked(self, [&] { self.carry(arm, {}); });
  const int object = object_index(*self.scene(), object_name);
  locked(self, [&] { self.carry(arm, self.grip_of(arm, object)); });
}

// These two keep the GIL, so that no other thread's index of an obstacle goes out of date before it is used.
void add_object(Controller& self, std::string name, const Shape& shape, double mass) {
  const auto lock = self.mutex().lock_between_ticks();
  self.add_object({std::move(name), shape, mass});
}

void remove_object(Controller& self, py::handle name) {
  const int object = object_index(*self.scene(), name);
  const auto lock = self.mutex().lock_between_ticks();
  self.remove_object(object);
}

py::object load_of(const Controller& self, py::handle arm_name) {
  const Load& load = self.arm(arm_index(self.first_scene(), arm_name)).load;
  const auto [object, X_tool_object] = locked(self, [&] { return std::pair(load.object, load.X_tool_object); });
  if (object < 0) return py::none();
  return py::make_tuple(self.scene()->obstacles[object].name, to_array(X_tool_object));
}

py::tuple status(const Controller& self, py::handle arm_name) {
  const ArmState& arm = self.arm(arm_index(self.first_scene(), arm_name));
  const auto [scene, found] = locked(self, [&] { return std::pair(self.scene(), arm.status); });
  return describe(*scene, arm.index, found);
}

/// How many actions of the last chunk have been played, and what has become of it.
std::pair<int, const char*> chunk_state(const Controller& self, py::handle arm_name) {
  static constexpr std::array<const char*, 4> kStates{nullptr, "playing", "finished", "cut_short"};
  const Stream& stream = self.arm(arm_index(self.first_scene(), arm_name)).stream;
  return locked(self,
                [&] { return std::pair(stream.actions_played(), kStates[static_cast<int>(stream.chunk_state())]); });
}

auto chunks_in_the_way(const Controller& self, const Move& move) {
  return locked_between_ticks(self, [&] {
    std::vector<std::pair<std::string, std::uint64_t>> chunks;
    for (const int arm : self.chunks_in_the_way(move)) {
      chunks.emplace_back(self.first_scene().arms[arm].name(), self.arm(arm).stream.chunk_count());
    }
    return chunks;
  });
}

py::object fault(const Controller& self, py::handle arm_name) {
  constexpr std::array kKinds{"stopped", "invalid_state", "stale_state", "tracking", "clock_jump", "fingers"};
  const Scene& scene = self.first_scene();
  const ArmState& arm = self.arm(arm_index(scene, arm_name));
  int subject = arm.index;
  std::vector<TrackingMonitor::Record> records;
  const std::optional<Fault> fault = locked(self, [&] {
    if (arm.fault && arm.fault->arm >= 0) subject = arm.fault->arm;
    if (arm.fault) records = (self.arm(subject).fault ? self.arm(subject) : arm).monitor_at_fault.records();
    return arm.fault;
  });
  if (!fault) return py::none();
  std::vector<Stamp> stamps;
  std::vector<Config> measured, commanded;
  for (const TrackingMonitor::Record& record : records) {
    stamps.push_back(record.stamp);
    measured.push_back(record.measured);
    commanded.push_back(record.commanded);
  }
  return py::make_tuple(kKinds[static_cast<int>(fault->kind)],
                        fault->arm < 0 ? std::nullopt : std::optional(scene.arms[subject].name()), fault->stamp,
                        fault->amount, Stamps(std::ssize(stamps), stamps.data()),
                        to_array(scene.arms[subject], measured), to_array(scene.arms[subject], commanded));
}

py::list present_zone_holders(const Controller& self) {
  const ZoneLocks locks = locked(self, [&] { return self.guard().locks(); });
  std::vector<ZoneMask> held(self.first_scene().arms.size());
  for (int arm = 0; arm < std::ssize(held); ++arm) held[arm] = locks.held(arm);
  return zone_holders(self.first_scene(), held);
}

py::object commanded_widths(const Controller& self) {
  const auto widths = new_doubles({std::ssize(self.first_scene().arms)});
  locked(self, [&] {
    for (int arm = 0; arm < std::ssize(self.first_scene().arms); ++arm) widths.data[arm] = self.command(arm)[kWidth];
  });
  return widths.object;
}

py::tuple sample(const Trajectory& self, const Stamps& stamps) {
  const int count = self.joint_count;
  const auto make = [&] { return stamps.ndim() == 0 ? new_doubles({count}) : new_doubles({stamps.size(), count}); };
  const std::array results{make(), make(), make()};
  for (py::ssize_t row = 0; row < stamps.size(); ++row) {
    const Trajectory::State state = self.at(stamps.data()[row]);
    std::copy_n(state.position.data(), count, results[0].data + row * count);
    std::copy_n(state.velocity.data(), count, results[1].data + row * count);
    std::copy_n(state.acceleration.data(), count, results[2].data + row * count);
  }
  return py::make_tuple(results[0].object, results[1].object, results[2].object);
}

py::object sample_widths(const Trajectory& self, const Stamps& stamps) {
  const auto widths = new_doubles({stamps.size()});
  for (py::ssize_t row = 0; row < stamps.size(); ++row) widths.data[row] = self.at(stamps.data()[row]).position[kWidth];
  return widths.object;
}

std::unique_ptr<Controller> make_controller(const std::shared_ptr<Scene>& scene, const py::sequence& joints) {
  if (!scene || joints.size() != scene->arms.size())
    throw InputError("a controller needs a cell, and joints for each arm");
  std::vector<Config> configs;
  for (const ArmModel& arm : scene->arms)
    configs.push_back(read_config(arm, joints[configs.size()], "joints", arm.max_width()));
  return std::make_unique<Controller>(scene, configs);
}

/// A method that takes an arm's name and then `Arguments`, which are read before the controller is locked.
template <class... Arguments, class Work>
auto for_arm(Work work) {
  return [work](Controller& self, py::handle arm_name, Arguments... arguments) {
    const int arm = arm_index(self.first_scene(), arm_name);
    return locked(self, [&] { return work(self, arm, arguments...); });
  };
}

}  // namespace

py::tuple describe(const Scene& scene, int arm, const Status& status) {
  constexpr std::array kStates{"idle", "moving", "waiting", "yielding", "stuck", "fault"};
  return py::make_tuple(kStates[static_cast<int>(status.state)], describe(scene, arm, status.blocker),
                        static_cast<double>(status.blocked_ticks) * kTickSeconds, status.residual);
}

py::list zone_holders(const Scene& scene, std::span<const ZoneMask> held) {
  py::list holders;
  for (int zone = 0; zone < std::ssize(scene.zones); ++zone) {
    const auto holder = std::ranges::find_if(held, [&](ZoneMask zones) { return (zones & bit(zone)) != 0; });
    holders.append(holder == held.end() ? std::nullopt : std::optional(scene.arms[holder - held.begin()].name()));
  }
  return holders;
}

void bind_controller(py::module_& module) {
  using namespace py::literals;
  py::class_<Trajectory>(module, "Trajectory", doc::kTrajectory)
      .def_readonly("start", &Trajectory::start, "The stamp at which it begins [ns].")
      .def_property_readonly("end", &Trajectory::end, "The stamp at which it comes to rest [ns].")
      .def_readonly("squeezing", &Trajectory::squeezing, "Whether the fingers close on until they hold something.")
      .def_readonly("compliance", &Trajectory::compliance, "How the arm may yield to force.")
      .def_readonly("payload", &Trajectory::payload, "What the arm holds.")
      .def("sample", &sample, "stamps"_a, doc::kSample)
      .def("widths", &sample_widths, "stamps"_a, doc::kWidths);

  py::class_<Controller>(module, "Controller", doc::kController)
      .def(py::init(&make_controller), "scene"_a, "joints"_a)
      .def("tick", &tick, "stamp"_a, "Q_measured"_a, py::kw_only(), "measured_at"_a = py::none(),
           "widths"_a = py::none(), "forces"_a = py::none(), doc::kTick)
      .def("set_joint_target", &set_joint_target, "arm"_a, "q"_a, doc::kSetJointTarget)
      .def("set_pose_target", &set_pose_target, "arm"_a, "X_world"_a, doc::kSetPoseTarget)
      .def("_set_object_poses", &set_object_poses, "poses"_a, "Moves the last so many obstacles.")
      .def("set_gripper",
           for_arm<double>([](Controller& self, int arm, double width) { self.stream(arm).set_width(width); }), "arm"_a,
           "width"_a, doc::kSetGripper)
      .def("set_joint_chunk", &set_joint_chunk, "arm"_a, "Q"_a, py::kw_only(), "period"_a, "widths"_a = py::none(),
           doc::kSetJointChunk)
      .def(
          "set_object_pose",
          [](Controller& self, py::handle name, py::handle X_world) {
            const Pose X_world_object = read_pose(X_world, "X_world");
            const int object = object_index(*self.scene(), name);
            locked(self, [&] { self.move_obstacle(object, X_world_object); });
          },
          "name"_a, "X_world"_a, doc::kSetObjectPose)
      .def("_add_object", &add_object)
      .def("_remove_object", &remove_object)
      .def("hold", &hold, "arm"_a, "name"_a, doc::kHold)
      .def("_assume_load", for_arm<const std::optional<Solid>&, double>(std::mem_fn(&Controller::assume_load)))
      .def("chunk_progress",
           for_arm([](const Controller& self, int arm) { return self.arm(arm).stream.chunk_progress(); }), "arm"_a,
           "How many actions of its last chunk `arm` has played, with the share of the next one.")
      .def("_allow_contact",
           [](Controller& self, py::handle arm_name, const py::dict& names, double max_force) {
             const int arm = arm_index(self.first_scene(), arm_name);
             std::vector<Touch> touches = read_touches(*self.scene(), names);
             locked(self, [&] { self.allow_contact(arm, std::move(touches), max_force); });
           })
      .def("trajectory", for_arm([](const Controller& self, int arm) { return self.trajectory(arm); }), "arm"_a,
           "The committed `Trajectory` of `arm`, which is what its robot should be sent.")
      .def_property(
          "force_limit", &Controller::force_limit,
          [](Controller& self, double newtons) { locked(self, [&] { self.set_force_limit(newtons); }); },
          "The highest bound on force that the robots can keep [N]. At 0, as at first, no arm is compliant.")
      .def("stop", &Controller::stop,
           "Brakes all arms and drops their commands, until recover(). Any thread may call it.")
      .def("recover", &Controller::recover,
           "Clears faults once the arms rest, and holds their measured pose. Any thread may call it.")
      .def_property("speed", &Controller::speed, &Controller::set_speed,
                    "The share of their own pace at which the arms move. At 0 they brake, and go on when it rises. "
                    "Any thread may set it.")
      .def(
          "planning_scene",
          [](const Controller& self) {
            return locked_between_ticks(self, [&] { return std::make_unique<PlanningScene>(self); });
          },
          "A copy of the cell as it will stand once all submitted moves are done, in which to plan.")
      .def(
          "submit",
          [](Controller& self, std::vector<Move> moves) {
            return locked_between_ticks(self, [&] { return self.submit(std::move(moves)); });
          },
          "moves"_a, doc::kSubmit)
      .def(
          "submit_group",
          [](Controller& self, MoveGroup group) {
            return locked_between_ticks(self, [&] { return self.submit_group(std::move(group)); });
          },
          "group"_a, "As `submit`, for the `group` that a planning scene's `plan_group` has made.")
      .def(
          "cancel", [](Controller& self, Ticket& ticket) { locked(self, [&] { self.cancel(ticket); }); }, "ticket"_a,
          "Cancels the move of `ticket`, and the others that depend on it. The arm brakes on its path.")
      .def("load", &load_of, "arm"_a,
           "The name of the object that `arm` carries and its pose in the tool frame (4, 4), or None.")
      .def("moving", for_arm(std::mem_fn(&Controller::moving)), "arm"_a,
           "Whether the command of `arm` has yet to come to rest.")
      .def("_status", &status)
      .def("_chunk_state", &chunk_state)
      .def("chunks_in_the_way", &chunks_in_the_way, "move"_a,
           "The other arms whose playing chunks `move` would hold up, each with its chunk's number.")
      .def("_fault", &fault)
      .def("_stamp", [](const Controller& self) { return locked(self, [&] { return self.stamp(); }); })
      .def("_zone_holders", &present_zone_holders)
      .def_property_readonly(
          "faulted", [](const Controller& self) { return locked(self, [&] { return self.faulted(); }); },
          "Whether any arm is in a fault.")
      .def_property_readonly("commanded_widths", &commanded_widths,
                             "Each arm's commanded opening between its fingers [m], (arms,).");
}

}  // namespace duomind::bindings
