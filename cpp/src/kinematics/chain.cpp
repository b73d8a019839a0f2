#include "duomind/kinematics/chain.hpp"

#include "duomind/common/errors.hpp"

namespace duomind {
namespace {

void check_joint(const Joint& joint, double posture) {
  const auto require = [&](bool holds, const char* rule) {
    if (!holds) throw InputError("joint '" + joint.name + "': " + rule);
  };
  const JointLimits& limits = joint.limits;
  const auto positive = [](double value) { return value > 0 && std::isfinite(value); };
  require(limits.lower < limits.upper, "its lower limit must be below its upper limit");
  require(!joint.prismatic || std::isfinite(limits.upper - limits.lower), "a prismatic joint needs finite limits");
  require(positive(limits.speed) && positive(limits.acceleration) && positive(limits.jerk),
          "its speed, acceleration and jerk limits must be positive and finite");
  require(positive(limits.envelope_deceleration) && limits.envelope_offset >= 0,
          "its envelope needs a positive deceleration and an offset of zero or more");
  const SpeedEnvelope envelope(limits);
  require(limits.envelope_lower < limits.envelope_upper && envelope.speed_up(envelope.lower()) > 0,
          "its speed limit and envelope leave it no room to move");
  require(limits.lower <= posture && posture <= limits.upper, "its ready position lies outside its limits");
}

}  // namespace

Chain::Chain(std::vector<Joint> joints, const Pose& X_last_tool, std::vector<double> posture)
    : joints_(std::move(joints)),
      size_(static_cast<int>(joints_.size())),
      X_last_tool_(X_last_tool),
      posture_(std::move(posture)),
      reach_(X_last_tool.translation().norm()) {
  if (joints_.empty() || size() > kMaxJoints) {
    throw InputError("an arm needs 1 to " + std::to_string(kMaxJoints) + " joints, not " + std::to_string(size()));
  }
  if (posture_.size() != joints_.size()) throw InputError("the ready pose needs one position for each joint");
  for (int index = 0; index < size(); ++index) {
    const Joint& joint = joints_[index];
    check_joint(joint, posture_[index]);
    const SpeedEnvelope& envelope = envelopes_.emplace_back(joint.limits);
    if (std::isinf(envelope.lower()) && std::isinf(envelope.upper())) continuous_ |= 1U << index;
    offsets_.push_back(to_rigid<double>(joint.X_parent_joint));
    float_offsets_.push_back(to_rigid<float>(joint.X_parent_joint));
    if (index > 0) reach_ += joint.X_parent_joint.translation().norm();
    if (joint.prismatic) reach_ += std::max(-joint.limits.lower, joint.limits.upper);
  }
  offsets_.push_back(to_rigid<double>(X_last_tool));
  float_offsets_.push_back(to_rigid<float>(X_last_tool));
}

}  // namespace duomind
