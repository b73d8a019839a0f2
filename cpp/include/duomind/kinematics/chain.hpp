#pragma once

#include <bit>
#include <memory>
#include <numbers>
#include <optional>
#include <string>
#include <vector>

#include "duomind/kinematics/limits.hpp"
#include "duomind/kinematics/rigid.hpp"

namespace duomind {

inline constexpr int kMaxJoints = 32;

/// Puts a link's joint at `multiplier` times the position of the free joint `joint`, plus `offset`.
struct Coupling {
  int joint = 0;
  double multiplier = 1, offset = 0;
};

/// A joint turns about, or slides along, the z axis of its own frame.
struct Joint {
  std::string name;
  Pose X_parent_joint;  ///< The parent is the previous joint's frame, or the base.
  bool prismatic = false;
  JointLimits limits;
  std::optional<Coupling> mimic{};  ///< It then follows a free joint, and its own limits do not count.
};

/// What the tool must have in common with a target pose.
enum class Match : bool { kPose, kPosition };

class ClosedForm;

/// A serial arm, from its base to its tool point. A configuration has a position for each free joint. Every joint,
/// free or not, moves one link.
class Chain {
 public:
  /// `posture` is the configuration that spare freedom drifts toward. Throws InputError for unusable limits.
  Chain(std::vector<Joint> joints, const Pose& X_last_tool, std::vector<double> posture);

  /// The number of free joints.
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] const Joint& joint(int index) const { return joints_[index]; }

  [[nodiscard]] int link_count() const { return link_count_; }
  [[nodiscard]] bool has_mimics() const { return link_count_ != size_; }
  /// The joint that moves each link, from the base outward.
  [[nodiscard]] const std::vector<Joint>& link_joints() const { return link_joints_; }
  [[nodiscard]] const Joint& link_joint(int link) const { return link_joints_[link]; }
  /// How that joint follows the configuration. A free one follows itself.
  [[nodiscard]] const Coupling& coupling(int link) const { return couplings_[link]; }

  [[nodiscard]] const SpeedEnvelope& envelope(int index) const { return envelopes_[index]; }
  [[nodiscard]] const std::vector<double>& posture() const { return posture_; }
  [[nodiscard]] const Pose& last_to_tool() const { return X_last_tool_; }
  /// No configuration takes the tool point further than this from the first joint's origin, in m.
  [[nodiscard]] double reach() const { return reach_; }
  /// Its inverse kinematics, if axes that meet or are parallel allow a closed form. Otherwise null.
  [[nodiscard]] const ClosedForm* closed_form() const { return closed_form_.get(); }

  /// Whether a whole turn of the joint leaves every link where it was.
  [[nodiscard]] bool periodic(int index) const { return (periodic_ >> index & 1U) != 0; }
  /// Whether the joint turns without end, so that positions a whole turn apart are the same.
  [[nodiscard]] bool continuous(int index) const { return (continuous_ >> index & 1U) != 0; }
  /// For a continuous joint, the same angle within half a turn of `reference`. For any other, `position`.
  [[nodiscard]] double nearest_turn(int index, double position, double reference) const {
    constexpr double kWholeTurn = 2 * std::numbers::pi;
    return continuous(index) ? position + kWholeTurn * std::rint((reference - position) / kWholeTurn) : position;
  }
  /// The same for every joint of `q`, in place.
  void wind_near(const double* reference, double* q) const {
    for (unsigned joints = continuous_; joints != 0; joints &= joints - 1) {
      const int index = std::countr_zero(joints);
      q[index] = nearest_turn(index, q[index], reference[index]);
    }
  }
  /// From `position` to the posture, the short way.
  [[nodiscard]] double to_posture(int index, double position) const {
    return nearest_turn(index, posture_[index], position) - position;
  }

  /// The links' fixed offsets, then the tool's, in float or double.
  template <class Scalar>
  [[nodiscard]] const Rigid<Scalar>* offsets() const {
    if constexpr (std::is_same_v<Scalar, float>) {
      return float_offsets_.data();
    } else {
      return offsets_.data();
    }
  }

 private:
  std::vector<Joint> link_joints_, joints_;
  std::vector<Coupling> couplings_;
  int link_count_, size_ = 0;
  Pose X_last_tool_;
  std::vector<double> posture_;
  double reach_;
  unsigned periodic_ = 0, continuous_ = 0;  ///< One bit a joint.
  std::vector<SpeedEnvelope> envelopes_;
  std::vector<Rigid<double>> offsets_;
  std::vector<Rigid<float>> float_offsets_;
  std::shared_ptr<const ClosedForm> closed_form_;
};

}  // namespace duomind
