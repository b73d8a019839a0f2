#pragma once

#include "duomind/motion/free_space.hpp"
#include "motion/discrete_checker.hpp"

namespace duomind {

inline double joint_distance(const Config& a, const Config& b) { return (a - b).matrix().norm(); }

/// Judges straight lines for one search from `start` to a free `goal`, and counts the work that takes.
class LineChecks {
 public:
  LineChecks(FreeSpace& space, const Config& start, const Config& goal);

  [[nodiscard]] int joint_count() const { return space_.arm().joint_count(); }
  /// The nearest posture in the range of the search.
  [[nodiscard]] Config clamped(const Config& config) const { return config.max(lower_).min(upper_); }
  /// Further than this from both ends [rad], a look may refuse a line for lack of room for the spheres.
  void set_exact_radius(double radius) { checker_.set_exact_region(start_, goal_, radius); }
  /// Quick, but it may pass a line that is not free. The other arguments are as for the discrete checker.
  bool looks_free(const Config& from, const Config& to, LineContact* contact = nullptr, double density = 1);
  /// A chain of proved lines from the start or from the goal comes no nearer to anything than the rule allows.
  bool proved(const Config& from, const Config& to);

  /// In batches of the discrete checker.
  [[nodiscard]] int work() const { return checker_.batches() + proof_work_; }

 private:
  FreeSpace& space_;
  DiscreteChecker checker_;
  Config start_, goal_, lower_, upper_;
  bool tight_start_;
  int proof_work_ = 0;
};

}  // namespace duomind
