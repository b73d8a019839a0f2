// Arguments that name or describe parts of a cell.
#pragma once

#include <vector>

#include "arrays.hpp"
#include "geometry/surroundings.hpp"
#include "kinematics/batch.hpp"

namespace duomind::bindings {

/// These throw an InputError that lists the names that do exist.
int arm_index(const Scene& scene, py::handle name);
int obstacle_index(const Scene& scene, py::handle name);
int object_index(const Scene& scene, py::handle name);

/// The joint count of the longest arm, to which all rows are padded.
py::ssize_t row_length(const Scene& scene);

Config read_config(const ArmModel& arm, py::handle joints, const char* name, double width);
/// Also refuses a position outside the arm's limits, naming the joint.
Config read_target(const ArmModel& arm, const double* joints);
double read_width(const ArmModel& arm, double width);
/// One pose or a batch.
std::vector<Pose> read_poses(py::handle poses, const char* name);
/// From a mapping of obstacle names to the part that may touch them: "load", or the whole "gripper".
std::vector<Touch> read_touches(const Scene& scene, const py::dict& touches);

py::object to_array(const ArmModel& arm, const Config& config);
py::object to_array(const ArmModel& arm, std::span<const Config> configs);
/// None, or the kind and name of what is in the way and the name of the body that it holds up.
py::object describe(const Scene& scene, int arm, const std::optional<Blocker>& blocker);

}  // namespace duomind::bindings
