#include "duomind/coordination/scheduler.hpp"

#include <pybind11/stl.h>

#include "docstrings.hpp"
#include "module.hpp"

namespace duomind::bindings {
namespace {

/// The lists are made once, as callers index them in loops.
struct ScheduleView {
  py::list starts, order;
  double makespan, lower_bound;
  bool optimal;
};

ScheduleView schedule_without_gil(const std::vector<Step>& steps) {
  const Schedule found = [&] {
    const py::gil_scoped_release release;
    return schedule(steps);
  }();
  return {py::cast(found.starts), py::cast(found.order), found.makespan, found.lower_bound, found.optimal};
}

}  // namespace

void bind_scheduler(py::module_& module) {
  using namespace py::literals;

  py::class_<Step>(module, "Step", doc::kStep)
      .def(py::init<int, double, std::vector<int>, std::vector<int>, std::optional<int>>(), "arm"_a, "duration"_a,
           py::kw_only(), "zones"_a = py::tuple(), "after"_a = py::tuple(), "follows"_a = py::none())
      .def_readonly("arm", &Step::arm, "The arm's number.")
      .def_readonly("duration", &Step::duration, "How long the step takes.")
      .def_readonly("zones", &Step::zones, "The zones that it holds alone for the whole step.")
      .def_readonly("after", &Step::after, "Indices of the steps that must have ended.")
      .def_readonly("follows", &Step::follows, "The index of the step that its arm does just before, or None.")
      .def("__repr__", [](const Step& step) {
        return py::str("Step({}, {}, zones={}, after={}, follows={})")
            .format(step.arm, step.duration, step.zones, step.after, step.follows);
      });

  py::class_<ScheduleView>(module, "Schedule",
                           "The result of `schedule`. Times are in the unit of the steps' durations.")
      .def_readonly("starts", &ScheduleView::starts, "When each step starts.")
      .def_readonly("order", &ScheduleView::order, "Step indices by start, each after all that it waits for.")
      .def_readonly("makespan", &ScheduleView::makespan, "When the last step ends.")
      .def_readonly("lower_bound", &ScheduleView::lower_bound, "A makespan that no schedule can beat.")
      .def_readonly("optimal", &ScheduleView::optimal, "Whether the makespan is proved the shortest.")
      .def("__repr__", [](const ScheduleView& found) {
        return py::str("<Schedule of {} steps, makespan {:g}, lower bound {:g}>")
            .format(found.starts.size(), found.makespan, found.lower_bound);
      });

  module.def("schedule", &schedule_without_gil, "steps"_a, doc::kSchedule);
}

}  // namespace duomind::bindings
