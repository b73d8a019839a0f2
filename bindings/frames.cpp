#include "module.hpp"

namespace duomind::bindings {

void bind_frames(py::module_& /*module*/) {}

}  // namespace duomind::bindings
