#include "module.hpp"

namespace duomind::bindings {

void bind_scheduler(py::module_& /*module*/) {}

}  // namespace duomind::bindings
