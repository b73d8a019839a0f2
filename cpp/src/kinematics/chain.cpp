#include "duomind/kinematics/chain.hpp"

#include <tuple>

#include "duomind/common/errors.hpp"
#include "kinematics/closed_form.hpp"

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
    : link_joints_(std::move(joints)),
      link_count_(static_cast<int>(link_joints_.size())),
      X_last_tool_(X_last_tool),
      posture_(std::move(posture)),
      reach_(X_last_tool.translation().norm()) {
  for (const Joint& joint : link_joints_) {
    couplings_.push_back(joint.mimic.value_or(Coupling{size_}));
    if (joint.mimic) continue;
    joints_.push_back(joint);
    ++size_;
  }
  if (size_ == 0 || link_count_ > kMaxJoints) {
    throw InputError("an arm needs 1 to " + std::to_string(kMaxJoints) + " joints, not " +
                     std::to_string(size_ == 0 ? 0 : link_count_));
  }
  if (posture_.size() != joints_.size()) throw InputError("the ready pose needs one position for each joint");
  for (int index = 0; index < size_; ++index) {
    check_joint(joints_[index], posture_[index]);
    const SpeedEnvelope& envelope = envelopes_.emplace_back(joints_[index].limits);
    if (std::isinf(envelope.lower()) && std::isinf(envelope.upper())) continuous_ |= 1U << index;
    periodic_ |= 1U << index;
  }
  for (int link = 0; link < link_count_; ++link) {
    Joint& joint = link_joints_[link];
    const auto [leader, multiplier, offset] = couplings_[link];
    if (leader < 0 || leader >= size_ || !std::isfinite(multiplier) || !std::isfinite(offset))
      throw InputError("joint '" + joint.name + "' must mimic a free joint, by finite numbers");
    if (joint.prismatic || multiplier != std::rint(multiplier)) periodic_ &= ~(1U << leader);
    if (continuous(leader) && !periodic(leader)) {
      throw InputError("joint '" + joint.name + "' is elsewhere after each turn of '" + joints_[leader].name +
                       "', so that joint needs limits");
    }
    if (joint.mimic && joint.prismatic) {
      const JointLimits& ends = joints_[leader].limits;
      std::tie(joint.limits.lower, joint.limits.upper) =
          std::minmax({offset + multiplier * ends.lower, offset + multiplier * ends.upper});
    }
    offsets_.push_back(to_rigid<double>(joint.X_parent_joint));
    float_offsets_.push_back(to_rigid<float>(joint.X_parent_joint));
    if (link > 0) reach_ += joint.X_parent_joint.translation().norm();
    if (joint.prismatic) reach_ += std::max(-joint.limits.lower, joint.limits.upper);
  }
  offsets_.push_back(to_rigid<double>(X_last_tool));
  float_offsets_.push_back(to_rigid<float>(X_last_tool));
  closed_form_ = ClosedForm::of(*this);
}

}  // namespace duomind
