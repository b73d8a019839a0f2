#include "duomind/coordination/tours.hpp"

#include <pybind11/stl.h>

#include "cell_arguments.hpp"
#include "duomind/control/planning_scene.hpp"
#include "module.hpp"

namespace duomind::bindings {
namespace {

using StartArgument = std::tuple<py::object, double, double>;
using VisitArgument = std::tuple<py::object, double, std::vector<py::object>>;

py::list tours(const PlanningScene& planning_scene, const std::vector<StartArgument>& start_arguments,
               const std::vector<VisitArgument>& visit_arguments) {
  const Scene& scene = planning_scene.scene();
  std::vector<TourStart> starts;
  for (const auto& [name, free_at, other_work] : start_arguments) {
    const int arm = arm_index(scene, name);
    starts.push_back({arm, planning_scene.config(arm), free_at, other_work});
  }
  std::vector<Visit> visits;
  for (const auto& [poses, dwell, names] : visit_arguments) {
    visits.push_back({read_poses(poses, "pose"), dwell, 0});
    for (const py::object& name : names) visits.back().arms |= bit(arm_index(scene, name));
  }
  std::vector<TourStep> steps;
  {
    const py::gil_scoped_release released;
    steps = plan_tours(planning_scene.without_arms(), starts, visits);
  }
  py::list found;
  for (const TourStep& step : steps) {
    const ArmModel& arm = scene.arms[step.arm];
    found.append(py::make_tuple(step.visit, arm.name(), step.pose, to_array(arm, step.config), step.after));
  }
  return found;
}

}  // namespace

void bind_tours(py::module_& module) {
  using namespace py::literals;
  module.def("plan_tours", &tours, "planning_scene"_a, "starts"_a, "visits"_a);
}

}  // namespace duomind::bindings
