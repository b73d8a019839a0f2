#include "duomind/motion/compliance.hpp"

#include "arrays.hpp"
#include "module.hpp"

namespace duomind::bindings {
namespace {

constexpr int kJoints = 7;
using Law = Admittance<kJoints>;

py::object step(Law& self, double seconds, const Compliance& compliance, py::handle jacobian, py::handle force,
                py::handle velocity) {
  using RowMajor = Eigen::Matrix<double, 6, kJoints, Eigen::RowMajor>;
  const Law::Joints offset =
      self.step(seconds, compliance, RowMajor(Doubles(jacobian, "jacobian", {6, kJoints}).data()),
                Eigen::Vector3d(Doubles(force, "force", {3}).data()),
                Law::Joints(Doubles(velocity, "velocity", {kJoints}).data()));
  return to_array(offset.data(), {kJoints});
}

}  // namespace

void bind_compliance(py::module_& module) {
  using namespace py::literals;
  module.attr("DEFAULT_MAX_FORCE") = kDefaultMaxForce;
  py::class_<Compliance>(module, "Compliance", "How an arm may depart from its trajectory.")
      .def(py::init<double, double, Stamp, bool, int>(), py::kw_only(), "max_force"_a = 0.0, "reach"_a = 0.0,
           "claimed_at"_a = 0, "may_return"_a = true, "restarts"_a = 0)
      .def_readonly("max_force", &Compliance::max_force, "It yields to more than this [N]. Zero for a stiff arm.")
      .def_readonly("restarts", &Compliance::restarts, "Rises when the trajectory starts from the measured pose.");

  py::class_<Payload>(module, "Payload", "What an arm holds, in the frame of its last joint.")
      .def(py::init())
      .def_readonly("mass", &Payload::mass, "[kg]")
      .def_property_readonly(
          "centre", [](const Payload& self) { return to_array(self.centre.data(), {3}); }, "Of its mass [m].")
      .def_property_readonly(
          "inertia", [](const Payload& self) { return to_array(self.inertia.data(), {3, 3}); },
          "About that centre [kg m²].");

  py::class_<Law>(module, "Admittance", "The law by which an arm of seven joints yields to force above its bound.")
      .def(py::init())
      .def("step", &step, "seconds"_a, "compliance"_a, "jacobian"_a, "force"_a, "velocity"_a,
           "Advances by `seconds` under `compliance`, and returns the offset to add to the trajectory's joints. "
           "`jacobian` (6, 7) is the tool's, `force` acts on the tool, and `velocity` is the trajectory's.")
      .def_property_readonly("yielding", &Law::yielding, "Whether the offset is other than zero.");
}

}  // namespace duomind::bindings
