// What the bindings of the controller and of its tick thread share.
#pragma once

#include "cell_arguments.hpp"
#include "duomind/control/controller.hpp"

namespace duomind::bindings {

/// Every use of a controller goes through one of these two, since a thread may be ticking it. `work` must not touch
/// Python, where a garbage collection or another thread could hold up the tick. Its result is a copy.
template <class Work>
auto locked(const Controller& controller, const Work& work) {
  const std::scoped_lock lock(controller.mutex());
  return work();
}

/// For work that may take milliseconds.
template <class Work>
auto locked_between_ticks(const Controller& controller, const Work& work) {
  const py::gil_scoped_release released;
  const auto lock = controller.mutex().lock_between_ticks();
  return work();
}

/// The state's name, what `describe` gives for the blocker, the seconds blocked, and the residual.
py::tuple describe(const Scene& scene, int arm, const Status& status);
/// For each zone, the name of the arm that holds it or None, from the zones of each arm.
py::list zone_holders(const Scene& scene, std::span<const ZoneMask> held);

}  // namespace duomind::bindings
