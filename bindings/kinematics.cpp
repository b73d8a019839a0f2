#include <pybind11/numpy.h>

#include <optional>

#include "arrays.hpp"
#include "docstrings.hpp"
#include "duomind/common/errors.hpp"
#include "duomind/kinematics/batch.hpp"
#include "duomind/kinematics/dls.hpp"
#include "duomind/kinematics/ik.hpp"
#include "fast_call.hpp"
#include "kinematics/forward.hpp"
#include "module.hpp"

namespace duomind::bindings {
namespace {

PyTypeObject* solution_type = nullptr;

Joint read_joint(py::handle joint) {
  const auto number = [&](const char* field) { return joint.attr(field).cast<double>(); };
  JointLimits limits{.lower = number("lower"),
                     .upper = number("upper"),
                     .speed = number("max_speed"),
                     .acceleration = number("max_acceleration"),
                     .jerk = number("max_jerk")};
  if (const py::object envelope = joint.attr("envelope"); !envelope.is_none()) {
    limits.envelope_deceleration = envelope.attr("deceleration").cast<double>();
    limits.envelope_offset = envelope.attr("offset").cast<double>();
    limits.envelope_lower = envelope.attr("lower").cast<double>();
    limits.envelope_upper = envelope.attr("upper").cast<double>();
  }
  return {joint.attr("name").cast<std::string>(), read_pose(joint.attr("X_parent_joint"), "X_parent_joint"),
          joint.attr("prismatic").cast<bool>(), limits};
}

Chain make_chain(const py::sequence& joints, py::handle X_last_tool, py::handle ready) {
  std::vector<std::string> free;
  for (const py::object joint : joints) {
    if (joint.attr("mimic").is_none()) free.push_back(joint.attr("name").cast<std::string>());
  }
  std::vector<Joint> chain;
  for (const py::object joint : joints) {
    chain.push_back(read_joint(joint));
    if (const py::object mimic = joint.attr("mimic"); !mimic.is_none()) {
      const auto leader = std::ranges::find(free, mimic.attr("leader").cast<std::string>()) - free.begin();
      chain.back().mimic = {static_cast<int>(leader), mimic.attr("multiplier").cast<double>(),
                            mimic.attr("offset").cast<double>()};
    }
  }
  const Doubles posture(ready, "ready", {std::ssize(free)});
  std::vector<double> positions(posture.data(), posture.data() + free.size());
  return {std::move(chain), read_pose(X_last_tool, "X_last_tool"), std::move(positions)};
}

Rows rows_of(const Doubles& values, std::size_t item_size) { return {values.data(), values.batched() ? item_size : 0}; }

py::ssize_t common_count(const Doubles& first, const Doubles& second, const char* names) {
  if (first.batched() && second.batched() && first.count() != second.count()) {
    throw InputError(std::string(names) + " must have as many rows as each other, not " +
                     std::to_string(first.count()) + " and " + std::to_string(second.count()));
  }
  return first.batched() ? first.count() : second.count();
}

/// Taking the GIL back can mean a wait of 5 ms, so a batch of a few microseconds keeps it.
template <class Work>
void run_batch(py::ssize_t count, py::ssize_t fewest_to_release, Work&& work) {
  std::optional<py::gil_scoped_release> released;
  if (count >= fewest_to_release) released.emplace();
  work();
}

py::object fk(const Chain& chain, py::handle q_argument) {
  const auto q = Doubles::one_or_batch(q_argument, "q", {chain.size()});
  if (!q.batched()) return to_array(tool_pose(chain, q.data()));
  const auto poses = new_doubles({q.count(), 4, 4});
  run_batch(q.count(), 512, [&] { tool_poses(chain, q.count(), rows_of(q, chain.size()), poses.data); });
  return poses.object;
}

py::object joint_poses(const Chain& chain, py::handle q_argument) {
  const Doubles q(q_argument, "q", {chain.size()});
  const auto poses = new_doubles({chain.link_count(), 4, 4});
  forward(chain, q.data(), [&](py::ssize_t index, const Rigid<double>& frame) {
    store_pose(to_pose(frame), poses.data + index * kPoseSize);
  });
  return poses.object;
}

py::object tool_jacobian(const Chain& chain, py::handle q_argument) {
  const auto q = Doubles::one_or_batch(q_argument, "q", {chain.size()});
  const auto J = q.batched() ? new_doubles({q.count(), 6, chain.size()}) : new_doubles({6, chain.size()});
  if (q.batched()) {
    run_batch(q.count(), 256, [&] { jacobians(chain, q.count(), rows_of(q, chain.size()), J.data); });
  } else {
    jacobian(chain, q.data(), J.data);
  }
  return J.object;
}

py::object step(const Chain& chain, py::handle q_argument, py::handle X_argument) {
  const auto q = Doubles::one_or_batch(q_argument, "q", {chain.size()});
  const auto X = Doubles::one_or_batch(X_argument, "X", {4, 4});
  X.require_rigid();
  const Rows q_rows = rows_of(q, chain.size());
  for (py::ssize_t row = 0; row < q.count(); ++row) check_near_limits(chain, q_rows[row]);
  if (!q.batched() && !X.batched()) {
    const auto q_next = new_doubles({chain.size()});
    ik_step(chain, q.data(), load_pose(X.data()), q_next.data);
    return q_next.object;
  }
  const py::ssize_t count = common_count(q, X, "q and X");
  const auto q_next = new_doubles({count, chain.size()});
  run_batch(count, 64, [&] { ik_steps(chain, count, q_rows, rows_of(X, kPoseSize), q_next.data); });
  return q_next.object;
}

py::object make_solution(std::array<py::object, 4> fields) {
  PyObject* solution = PyStructSequence_New(solution_type);
  if (solution == nullptr) throw py::error_already_set();
  for (py::ssize_t index = 0; index < std::ssize(fields); ++index) {
    PyStructSequence_SET_ITEM(solution, index, fields[index].release().ptr());
  }
  return py::reinterpret_steal<py::object>(solution);
}

py::object solve(const Chain& chain, py::handle X_argument, py::handle seed_argument, Match match) {
  const auto X = Doubles::one_or_batch(X_argument, "X", {4, 4});
  const auto seed = Doubles::one_or_batch(seed_argument, "seed", {chain.size()});
  X.require_rigid();
  if (!X.batched() && !seed.batched()) {
    const auto q = new_doubles({chain.size()});
    const Pose target = load_pose(X.data());
    const bool solved = solve_ik(chain, target, seed.data(), q.data, Within::kLimits, match);
    const Residual left = residual(chain, q.data, target, match);
    return make_solution({q.object, py::bool_(solved), py::float_(left.position), py::float_(left.rotation)});
  }
  const py::ssize_t count = common_count(X, seed, "X and seed");
  const auto q = new_doubles({count, chain.size()});
  const auto solved = new_bools({count});
  const auto position_error = new_doubles({count});
  const auto rotation_error = new_doubles({count});
  run_batch(count, 4, [&] {
    solve_iks(chain, count, rows_of(X, kPoseSize), rows_of(seed, chain.size()),
              {q.data, solved.data, position_error.data, rotation_error.data}, match);
  });
  return make_solution({q.object, solved.object, position_error.object, rotation_error.object});
}

bool is_points(py::handle value) {
  const py::array array =
      py::isinstance<py::array>(value) ? py::reinterpret_borrow<py::array>(value) : py::array::ensure(value);
  return array && (array.ndim() == 1 || array.ndim() == 2) && array.shape(array.ndim() - 1) == 3;
}

py::object ik(const Chain& chain, py::handle X_argument, py::handle seed_argument) {
  if (seed_argument.is_none()) return ik(chain, X_argument, to_array(chain.posture().data(), {chain.size()}));
  if (!is_points(X_argument)) return solve(chain, X_argument, seed_argument, Match::kPose);
  const auto points = Doubles::one_or_batch(X_argument, "X", {3});
  const auto poses = points.batched() ? new_doubles({points.count(), 4, 4}) : new_doubles({4, 4});
  for (py::ssize_t row = 0; row < points.count(); ++row) {
    store_pose(Pose(Eigen::Translation3d(Eigen::Vector3d(points.data() + 3 * row))), poses.data + row * kPoseSize);
  }
  return solve(chain, poses.object, seed_argument, Match::kPosition);
}

void bind_solution(py::module_& module) {
  static std::array<PyStructSequence_Field, 5> fields{{
      {"q", "The solution; where there is none, the closest configuration found."},
      {"solved", "Whether q puts the tool within 1e-5 m and 1e-4 rad of the target."},
      {"position_error", "The distance left, in m."},
      {"rotation_error", "The angle left, in rad; 0 for a target that is a point."},
      {nullptr, nullptr},
  }};
  static PyStructSequence_Desc description{"duomind_core._core.IkSolution", "What Robot.ik found.", fields.data(), 4};
  solution_type = PyStructSequence_NewType(&description);
  if (solution_type == nullptr) throw py::error_already_set();
  module.attr("IkSolution") = py::handle(reinterpret_cast<PyObject*>(solution_type));
}

}  // namespace

void bind_kinematics(py::module_& module) {
  bind_solution(module);
  module.def(
      "checked_pose", [](py::handle X, const char* name) { return to_array(read_pose(X, name)); }, py::arg("X"),
      py::arg("name"),
      "A copy of X as a 4x4 array. If it is no rigid pose, raises an InputError that starts with name.");
  py::class_<Chain> robot(module, "Robot", doc::kRobot);
  robot.def(py::init(&make_chain), py::arg("joints"), py::arg("X_last_tool"), py::arg("ready"));
  def_fast<fk>(robot, "fk", {"q"}, doc::kFk);
  def_fast<joint_poses>(robot, "joint_poses", {"q"}, doc::kJointPoses);
  def_fast<tool_jacobian>(robot, "jacobian", {"q"}, doc::kJacobian);
  def_fast<step>(robot, "ik_step", {"q", "X"}, doc::kIkStep);
  def_fast<ik>(robot, "ik", {"X", "seed=None"}, doc::kIk);
}

}  // namespace duomind::bindings
