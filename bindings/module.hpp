#pragma once

#include <pybind11/pybind11.h>

namespace py = pybind11;

namespace duomind::bindings {

void bind_kinematics(py::module_& module);
void bind_frames(py::module_& module);
void bind_scheduler(py::module_& module);
void bind_scene(py::module_& module);
void bind_triangle_tree(py::module_& module);
void bind_queries(py::module_& module);
void bind_planning(py::module_& module);
void bind_tours(py::module_& module);
void bind_compliance(py::module_& module);
void bind_controller(py::module_& module);
void bind_point_clouds(py::module_& module);
void bind_tick_thread(py::module_& module);
void bind_franka(py::module_& module);

/// Sets the Python error that matches the exception being handled. Call it inside a catch block.
void set_python_error();

}  // namespace duomind::bindings
