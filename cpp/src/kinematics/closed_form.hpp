// Inverse kinematics in closed form, for arms whose axes meet or are parallel in one of the usual ways.
#pragma once

#include <memory>

#include "kinematics/descent.hpp"

namespace duomind {

/// Six revolute joints in a row, taken from the base outward or from the tool inward. Joint i turns about z, and
/// `links[i]` leads from its frame to the next one's.
struct SixJoints {
  enum class Layout : std::uint8_t {
    kMeetingShoulder,  ///< The first two axes meet, and so do the last three.
    kParallelElbow,    ///< The second and third are parallel, and the last three meet.
    kThreeParallel,    ///< The second to the fourth are parallel, and the last two meet.
  };

  Layout layout;
  std::array<int, 6> joints;  ///< Their places in the chain.
  bool inward;
  std::array<Rigid<float>, 5> links;
  float wrist;          ///< Where on the last axis the one before meets it.
  Vec3<float> forearm;  ///< In the third joint's frame: that point or, with three parallel axes, the fourth's origin.
  float shoulder_in_first, shoulder_in_second;  ///< Where on each the first two axes meet, if they do.
  float offset;  ///< How far along parallel axes the wrist lies from the first joint's origin.
};

/// It works in single precision, and takes axes that nearly meet to do so. Its answers are for a descent to finish.
class ClosedForm {
 public:
  /// Null unless the chain is such six joints, with at most one spare joint before or after them.
  static std::shared_ptr<const ClosedForm> of(const Chain& chain);
  /// `first` is the place in the chain of the innermost of the six.
  ClosedForm(const Chain& chain, int first, const SixJoints& six);

  /// Writes the solution in `range` that is nearest to `seed`, of all for six joints, and of those at a sample of
  /// positions of a spare joint. False if there is none among them.
  bool nearest(const Range& range, const Pose& X_base_target, const double* seed, double* q) const noexcept;

 private:
  /// What is left of `X`, from the first joint's frame to the last one's, with the spare joint at these positions.
  [[nodiscard]] Rigid<Float8> without_spare(const Rigid<Float8>& X, Float8 positions) const;

  SixJoints six_;
  int spare_ = -1;  ///< Its place in the chain, or -1.
  bool spare_slides_ = false;
  Pose X_first_base_, X_tool_last_;  ///< Of the whole chain.
  Rigid<float> spare_link_{};        ///< The inverse of the link between the spare joint and the six.
};

}  // namespace duomind
