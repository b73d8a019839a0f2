#include "duomind/control/real_time_arms.hpp"
#include "module.hpp"

namespace duomind::bindings {

void bind_tick_thread(py::module_& module) {
  const py::class_<RealTimeArms, std::shared_ptr<RealTimeArms>> arms(
      module, "RealTimeArms", "Arms that the tick's own thread reads and commands, with no Python.");
}

}  // namespace duomind::bindings
