// Arguments that name or describe parts of a cell.
#pragma once

#include <vector>

#include "arrays.hpp"
#include "duomind/common/errors.hpp"
#include "duomind/geometry/surroundings.hpp"
#include "duomind/kinematics/batch.hpp"

namespace duomind::bindings {

/// These throw an InputError that lists the names that do exist.
int arm_index(const Scene& scene, py::handle name);
int obstacle_index(const Scene& scene, py::handle name);
int object_index(const Scene& scene, py::handle name);

/// The value that goes with a word. Throws an InputError that lists the words.
template <class Value>
Value read_choice(py::handle word, const char* name, std::initializer_list<std::pair<const char*, Value>> choices) {
  std::string known;
  for (const auto& [choice, value] : choices) {
    if (py::isinstance<py::str>(word) && word.cast<std::string_view>() == choice) return value;
    known += (known.empty() ? "" : ", ") + std::string(choice);
  }
  throw InputError(std::string("unknown ") + name + " " + py::repr(word).cast<std::string>() + "; choices: " + known);
}

/// The joint count of the longest arm, to which all rows are padded.
py::ssize_t row_length(const Scene& scene);

Config read_config(const ArmModel& arm, py::handle joints, const char* name, double width);
/// Also refuses a position outside the arm's limits, naming the joint.
Config read_target(const ArmModel& arm, const double* joints);
/// One pose or a batch.
std::vector<Pose> read_poses(py::handle poses, const char* name);
/// From a mapping of obstacle names to the part that may touch them: "load", "fingers" or "gripper".
std::vector<Touch> read_touches(const Scene& scene, const py::dict& touches);

py::object to_array(const ArmModel& arm, const Config& config);
py::object to_array(const ArmModel& arm, std::span<const Config> configs);
/// None, or the kind and name of what is in the way and the name of the body that it holds up.
py::object describe(const Scene& scene, int arm, const std::optional<Blocker>& blocker);

}  // namespace duomind::bindings
