#pragma once

#include <Eigen/Cholesky>
#include <array>

#include "duomind/geometry/arm_model.hpp"

namespace duomind {

/// Finds the nearest point that lies in all of some half-spaces of joint space. It never allocates.
class HalfSpaces {
 public:
  static constexpr int kCapacity = 64;
  using Vector = Eigen::Matrix<double, Eigen::Dynamic, 1, 0, kMaxArmJoints, 1>;
  using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, 0, kMaxArmJoints, kMaxArmJoints>;

  /// The square of a length is x' `metric` x, which must be positive definite.
  explicit HalfSpaces(const Matrix& metric);

  /// The x for which `metric` x is `pull`.
  [[nodiscard]] Vector solve_metric(const Vector& pull) const { return inverse_.lazyProduct(pull); }
  void clear() { count_ = 0; }
  /// Holds the x with `normal` . x >= `least`.
  void add(const Vector& normal, double least) { spaces_[count_++] = {normal, least}; }
  /// Each boundary gives very slightly, so half-spaces that share no point still have a best compromise.
  [[nodiscard]] Vector nearest(const Vector& wanted) const;

 private:
  struct Space {
    Vector normal;
    double least;
  };

  Matrix inverse_;
  std::array<Space, kCapacity> spaces_;
  int count_ = 0;
};

}  // namespace duomind
