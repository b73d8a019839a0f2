#pragma once

#include "duomind/common/random.hpp"
#include "duomind/control/guard.hpp"

namespace duomind {

/// Samples places that one streamed arm could go, one at a time, so that no tick takes long.
/// It allocates nothing.
class DetourSampler {
 public:
  DetourSampler(const ArmState& arm, const Config& home);

  /// Remembers the path by which the arm came, which is the likeliest way out.
  void follow(const Config& position);

  /// The straight line in joint space, valid until the next call of this or `is_free`.
  SweptArm line(const Config& from, const Config& to);
  /// The arm standing at `config`, valid until the next call.
  SweptArm standing(const Config& config);
  /// Whether the guard would let the arm along that line as things stand. Declared contact counts only on the way to
  /// the arm's own target.
  bool is_free(const Config& from, const Config& to, const Guard& guard, bool to_target = false);

  /// Sample number `count` of a place to step aside to: back along its path at first, then ever further afield.
  Config aside(const Config& position, int count);
  /// A random place by way of which it could get round something.
  Config via(const Config& position, const Config& goal);
  /// A random place nearer its home, where arms are out of each other's way.
  Config homeward(const Config& position);

 private:
  static constexpr int kTrailLength = 32;

  SweptArm traced(Sweep& sweep, int& load, const Config& from, const Config& to);
  Config scattered(Config around, double spread, double width);
  /// The home posture, by the short way from `config`.
  [[nodiscard]] Config home_from(const Config& config) const { return arm_->limits.nearest_turn(home_, config); }
  /// The home posture, turned on its first joint as `config` is.
  [[nodiscard]] Config tucked(const Config& config) const;

  const ArmState* arm_;
  Config home_;
  std::array<Config, kTrailLength> trail_;
  int newest_ = 0;
  Sweep line_, standing_;
  int line_load_ = 0, standing_load_ = 0;  ///< The arm's `load_changes` when each sweep last took its load.
  Random random_;
};

}  // namespace duomind
