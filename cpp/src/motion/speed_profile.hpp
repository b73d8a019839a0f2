// Time-optimal path parameterisation by reachability (Pham and Pham, 2018).
#pragma once

#include "duomind/motion/effort.hpp"
#include "motion/time_parameterization.hpp"

namespace duomind {

/// The highest speed at each point of a curve that the joints' speed, acceleration and torque limits allow.
class SpeedProfile {
 public:
  struct Options {
    double acceleration_share, speed_share;  ///< Of the limits.
    double end_seconds;  ///< It starts and ends at the speed that it could gain, or lose, in this long.
    bool unhurried;      ///< It goes no faster than the curve's own clock.
  };
  /// A range of nodes, without `to`.
  struct Nodes {
    int from, to;
  };

  /// The curve is the quadratic B-spline of the given points, which must lie closer where it bends sharply. Its nodes
  /// are its ends, and the middle of each line between two points.
  SpeedProfile(const StepLimits& limits, const Inertia& load, const TimedPath& curve, const Options& options);

  [[nodiscard]] double duration() const { return times_.back(); }
  /// At each node.
  [[nodiscard]] const std::vector<double>& speeds() const { return speeds_; }
  /// The nodes that enclose the stretch between two times on the curve's own clock.
  [[nodiscard]] Nodes spanning(double from, double to) const;
  /// Holds these nodes to a share of their present speed.
  void slow(std::span<const Nodes> stretches, double share);
  /// The ends of that many steps of equal duration.
  [[nodiscard]] TimedPath sampled(int steps) const;

 private:
  struct Node {
    Config position, tangent;  ///< The tangent is the velocity at speed 1.
    double half;               ///< How far it is to the curve's points on either side; zero at the ends.
    double clock;
    double ceiling;  ///< On the square of its speed.
  };
  /// Between two nodes. With x the square of the speed at the first, each limit keeps that at the second between
  /// `low` + `slope` x and `high` + `slope` x.
  struct Piece {
    using Rows = Eigen::Array<double, 2 * kConfigSize, 1>;

    Piece(const Effort& acceleration, const Effort& torque, double length);
    /// The largest x, up to `ceiling`, from which some way on is within all limits.
    [[nodiscard]] double highest_entry(double ceiling) const;

    Rows low, high, slope;
  };

  void place_nodes(const StepLimits& limits, const TimedPath& curve, const Options& options);
  void solve();

  std::vector<Node> nodes_;
  std::vector<Piece> pieces_;
  std::vector<double> speeds_, times_;
};

}  // namespace duomind
