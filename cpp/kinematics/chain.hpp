#pragma once

#include <string>
#include <vector>

#include "kinematics/limits.hpp"
#include "kinematics/rigid.hpp"

namespace duomind {

inline constexpr int kMaxJoints = 32;

/// A joint turns about, or slides along, the z axis of its own frame.
struct Joint {
  std::string name;
  Pose X_parent_joint;  ///< The parent is the previous joint's frame, or the base.
  bool prismatic;
  JointLimits limits;
};

/// A serial arm, from its base to its tool point.
class Chain {
 public:
  /// `posture` is the configuration that spare freedom drifts toward. Throws InputError for unusable limits.
  Chain(std::vector<Joint> joints, const Pose& X_last_tool, std::vector<double> posture);

  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] const Joint& joint(int index) const { return joints_[index]; }
  [[nodiscard]] const std::vector<Joint>& joints() const { return joints_; }
  [[nodiscard]] const SpeedEnvelope& envelope(int index) const { return envelopes_[index]; }
  [[nodiscard]] const std::vector<double>& posture() const { return posture_; }
  [[nodiscard]] const Pose& last_to_tool() const { return X_last_tool_; }
  /// No configuration takes the tool point further than this from the first joint's origin, in m.
  [[nodiscard]] double reach() const { return reach_; }

  /// The joints' fixed offsets, then the tool's, in float or double.
  template <class Scalar>
  [[nodiscard]] const Rigid<Scalar>* offsets() const {
    if constexpr (std::is_same_v<Scalar, float>) {
      return float_offsets_.data();
    } else {
      return offsets_.data();
    }
  }

 private:
  std::vector<Joint> joints_;
  int size_;
  Pose X_last_tool_;
  std::vector<double> posture_;
  double reach_;
  std::vector<SpeedEnvelope> envelopes_;
  std::vector<Rigid<double>> offsets_;
  std::vector<Rigid<float>> float_offsets_;
};

}  // namespace duomind
