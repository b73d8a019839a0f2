#include <pybind11/stl.h>

#include "arrays.hpp"
#include "duomind/common/errors.hpp"
#include "franka/client.hpp"
#include "module.hpp"

namespace duomind::bindings {
namespace {

template <class Type>
std::shared_ptr<Type> make(const py::sequence& X_world_bases, int command_socket, int report_file) {
  std::vector<Pose> poses;
  for (const py::handle pose : X_world_bases) poses.push_back(read_pose(pose, "X_world_bases"));
  return std::make_shared<Type>(poses, command_socket, report_file);
}

template <class Type>
py::tuple timing(const Type& self) {
  const fr3::Client::Timing& timing = self.timing();
  return py::make_tuple(timing.ticks.load(), timing.missed_ticks.load(), timing.worst_lateness.load());
}

py::tuple read(fr3::Client& self, Stamp stamp, Stamp now) {
  const int count = self.arm_count();
  const auto positions = new_doubles({count, fr3::kJointCount}), velocities = new_doubles({count, fr3::kJointCount});
  const auto forces = new_doubles({count, 3});
  py::list faults;
  for (int arm = 0; arm < count; ++arm) {
    const Reading reading = self.read(arm, stamp, now);
    std::copy_n(reading.measured.config.data(), fr3::kJointCount, positions.data + arm * fr3::kJointCount);
    std::copy_n(reading.velocity.data(), fr3::kJointCount, velocities.data + arm * fr3::kJointCount);
    std::copy_n(reading.measured.force.data(), 3, forces.data + arm * 3);
    faults.append(self.fault(arm));
  }
  return py::make_tuple(positions.object, velocities.object, forces.object, faults);
}

void follow(fr3::Client& self, const py::sequence& trajectories, Stamp now) {
  const auto committed = [](py::handle one) {
    return py::isinstance<Trajectory>(one) && one.cast<const Trajectory&>().joint_count == fr3::kJointCount;
  };
  if (std::ssize(trajectories) != self.arm_count()) {
    throw InputError("expected one trajectory per arm, " + std::to_string(self.arm_count()) + ", got " +
                     std::to_string(trajectories.size()));
  }
  if (!std::all_of(trajectories.begin(), trajectories.end(), committed)) {
    throw InputError("real arms play only the trajectories that a Controller has committed for FR3s");
  }
  for (int arm = 0; arm < self.arm_count(); ++arm) self.follow(arm, trajectories[arm].cast<const Trajectory&>(), now);
}

}  // namespace

void bind_franka(py::module_& module) {
  module.attr("FRANKA_LINK_VERSION") = fr3::link_version();
  module.attr("FRANKA_PLAYBACK_DELAY") = fr3::kPlaybackDelay;
  py::class_<fr3::Client, std::shared_ptr<fr3::Client>>(module, "FrankaClient", "Python's link to the FR3 driver.")
      .def(py::init(&make<fr3::Client>))
      .def("refresh",
           [](fr3::Client& self) {
             for (int arm = 0; arm < self.arm_count(); ++arm) self.refresh(arm);
           })
      .def("read", &read)
      .def("follow", &follow)
      .def("following", [](const fr3::Client& self, int arm) { return self.report(arm).following; })
      .def("refused_count", [](const fr3::Client& self, int arm) { return self.report(arm).refused_count; })
      .def("least_success_rate", [](const fr3::Client& self, int arm) { return self.report(arm).least_success_rate; })
      .def_property_readonly("timing", &timing<fr3::Client>);
  py::class_<fr3::Arms, RealTimeArms, std::shared_ptr<fr3::Arms>>(module, "FrankaArms",
                                                                  "The tick thread's link to the FR3 driver.")
      .def(py::init(&make<fr3::Arms>))
      .def("set_epoch", &fr3::Arms::set_epoch)
      .def("set_width", &fr3::Arms::set_width)
      .def_property_readonly("timing", &timing<fr3::Arms>);
}

}  // namespace duomind::bindings
