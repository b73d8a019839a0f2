#include "duomind/motion/compliance.hpp"

#include <algorithm>

#include "arrays.hpp"
#include "duomind/common/errors.hpp"
#include "duomind/geometry/arm_model.hpp"
#include "module.hpp"

namespace duomind::bindings {
namespace {

using Law = Admittance<kMaxArmJoints>;

py::object yield_step(Law& self, double seconds, const Compliance& compliance, py::handle jacobian, py::handle force,
                      py::handle velocity) {
  const auto joints = static_cast<py::ssize_t>(py::len(velocity));
  if (joints > kMaxArmJoints) throw InputError("velocity has more joints than an arm may have");
  // A joint with a column of zeros gets no offset, so one size of the law serves every arm.
  Law::Jacobian columns = Law::Jacobian::Zero();
  Law::Joints rates = Law::Joints::Zero();
  using RowMajor = Eigen::Matrix<double, 6, Eigen::Dynamic, Eigen::RowMajor>;
  const Doubles given(jacobian, "jacobian", {6, joints});
  columns.leftCols(joints) = Eigen::Map<const RowMajor>(given.data(), 6, joints);
  std::copy_n(Doubles(velocity, "velocity", {joints}).data(), joints, rates.data());
  const Law::Joints offset =
      self.step(seconds, compliance, columns, Eigen::Vector3d(Doubles(force, "force", {3}).data()), rates);
  return to_array(offset.data(), {joints});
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

  py::class_<Law>(module, "Admittance", "The law by which an arm yields to force above its bound.")
      .def(py::init())
      .def("step", &yield_step, "seconds"_a, "compliance"_a, "jacobian"_a, "force"_a, "velocity"_a,
           "Advances by `seconds` under `compliance`, and returns the offset to add to the trajectory's joints. "
           "`jacobian` (6, joints) is the tool's, `force` acts on the tool, and `velocity` is the trajectory's.")
      .def_property_readonly("yielding", &Law::yielding, "Whether the offset is other than zero.");
}

}  // namespace duomind::bindings
