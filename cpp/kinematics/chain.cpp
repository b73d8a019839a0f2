#include "kinematics/chain.hpp"

namespace duomind {

Chain::Chain(std::vector<Joint> joints, const Pose& X_last_tool, std::vector<double> posture)
    : joints_(std::move(joints)), X_last_tool_(X_last_tool), posture_(std::move(posture)) {
  for (const Joint& joint : joints_) {
    envelopes_.emplace_back(joint.limits);
    offsets_.push_back(to_rigid<double>(joint.X_parent_joint));
    float_offsets_.push_back(to_rigid<float>(joint.X_parent_joint));
  }
  offsets_.push_back(to_rigid<double>(X_last_tool));
  float_offsets_.push_back(to_rigid<float>(X_last_tool));
}

}  // namespace duomind
