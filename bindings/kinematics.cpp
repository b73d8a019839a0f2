#include "module.hpp"

namespace duomind::bindings {

void bind_kinematics(py::module_& /*module*/) {}

}  // namespace duomind::bindings
