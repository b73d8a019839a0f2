#include "module.hpp"

#include "duomind/common/errors.hpp"

namespace duomind::bindings {
namespace {

void raise(const Error& error) {
  const py::object type = py::module_::import("duomind_core.errors").attr(error.kind());
  // Messages may quote names from the wire, which need not be UTF-8.
  py::set_error(type, py::bytes(error.what()).attr("decode")("utf-8", "replace"));
}

}  // namespace

void set_python_error() { py::detail::try_translate_exceptions(); }

}  // namespace duomind::bindings

PYBIND11_MODULE(DUOMIND_MODULE, module) {
  using namespace duomind::bindings;
  py::register_local_exception_translator([](std::exception_ptr thrown) {
    try {
      std::rethrow_exception(std::move(thrown));
    } catch (const duomind::Error& error) {
      raise(error);
    }
  });
  bind_kinematics(module);
  bind_frames(module);
  bind_scheduler(module);
  bind_scene(module);
  bind_triangle_tree(module);
  bind_queries(module);
  bind_planning(module);
  bind_tours(module);
  bind_compliance(module);
  bind_controller(module);
  bind_point_clouds(module);
  bind_tick_thread(module);
  bind_franka(module);
}
