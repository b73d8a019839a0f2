#include "duomind/control/tick_thread.hpp"

#include "controller_access.hpp"
#include "module.hpp"

namespace duomind::bindings {
namespace {

/// In the order of `runtime.tick_record.TickRecord`.
py::tuple to_python(const TickRecord& record) {
  const Scene& scene = *record.scene;
  const py::ssize_t count = std::ssize(record.arms), stride = row_length(scene);
  const std::array rows{new_doubles({count, stride}), new_doubles({count, stride}), new_doubles({count, stride})};
  const auto widths = new_doubles({count}), commanded_widths = new_doubles({count});
  const auto forces = new_doubles({count, 3});
  py::list statuses;
  std::vector<ZoneMask> zones;
  for (int index = 0; index < count; ++index) {
    const TickRecord::Arm& arm = record.arms[index];
    const std::array configs{&arm.reading.measured.config, &arm.reading.velocity, &arm.command};
    for (std::size_t kind = 0; kind < rows.size(); ++kind) {
      std::copy_n(configs[kind]->data(), stride, rows[kind].data + index * stride);
    }
    std::copy_n(arm.reading.measured.force.data(), 3, forces.data + 3 * index);
    widths.data[index] = arm.reading.measured.config[kWidth];
    commanded_widths.data[index] = arm.command[kWidth];
    statuses.append(describe(scene, index, arm.status));
    zones.push_back(arm.zones);
  }
  const double began = std::chrono::duration<double>(record.began.time_since_epoch()).count();
  py::dict measured;
  measured["stamp"] = record.stamp;
  measured["positions"] = rows[0].object;
  measured["velocities"] = rows[1].object;
  measured["widths"] = widths.object;
  measured["forces"] = forces.object;
  return py::make_tuple(record.number, began, measured, rows[2].object, commanded_widths.object, statuses,
                        zone_holders(scene, zones), std::ranges::any_of(record.arms, &TickRecord::Arm::moving));
}

py::list take(TickThread& self) {
  py::list ticks;
  for (const TickRecord& record : self.take()) ticks.append(to_python(record));
  return ticks;
}

}  // namespace

void bind_tick_thread(py::module_& module) {
  using namespace py::literals;
  using WithoutGil = py::call_guard<py::gil_scoped_release>;
  const py::class_<RealTimeArms, std::shared_ptr<RealTimeArms>> arms(
      module, "RealTimeArms", "Arms that the tick's own thread reads and commands, with no Python.");

  py::class_<TickThread>(module, "TickThread", "Ticks a controller every 20 ms, and never takes the GIL.")
      .def(py::init<Controller&, std::shared_ptr<RealTimeArms>, Stamp>(), "controller"_a, "arms"_a, "origin"_a,
           py::keep_alive<1, 2>())
      .def("wait", &TickThread::wait, WithoutGil(), "Returns once there is a tick to take.")
      .def("take", &take, "The ticks since the last call, oldest first.")
      .def("renew_lease", &TickThread::renew_lease, "number"_a,
           "Says that the controller has the objects' poses as of the tick `number`.")
      .def("stop", &TickThread::stop, WithoutGil(), "Ends the thread.");
}

}  // namespace duomind::bindings
