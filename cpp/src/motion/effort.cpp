#include "duomind/motion/effort.hpp"

namespace duomind {
namespace {

constexpr double kNearZero = 1e-12;
/// An overloaded arm is still given this share to move with. Its tracking then shows whether it can.
constexpr double kLeastShare = 0.1;

std::array<Config, kLanes> torques(const ArmModel& arm, const Inertia& load,
                                   const std::array<PathState, kLanes>& states) {
  std::array<JointLanes, kMaxArmJoints> joints;
  for (int joint = 0; joint < arm.joint_count(); ++joint) {
    const auto gather = [&](Config PathState::* field) {
      const auto at = [&](int lane) { return static_cast<float>((states[lane].*field)[joint]); };
      return Float8{at(0), at(1), at(2), at(3), at(4), at(5), at(6), at(7)};
    };
    Float8 positions = gather(&PathState::position);
    for (int lane = 0; lane < kLanes && arm.chain().continuous(joint); ++lane) {
      positions[lane] = static_cast<float>(arm.chain().nearest_turn(joint, states[lane].position[joint], 0));
    }
    joints[joint] = {positions, gather(&PathState::velocity), gather(&PathState::acceleration)};
  }
  std::array<Float8, kMaxArmJoints> shares;
  torque_shares(arm.chain(), arm.drives(), load, joints, shares.data());
  std::array<Config, kLanes> result;
  for (int lane = 0; lane < kLanes; ++lane) {
    result[lane].setZero();
    for (int joint = 0; joint < arm.joint_count(); ++joint) result[lane][joint] = shares[joint][lane];
  }
  return result;
}

/// The largest multiple of `added` that keeps `base` plus it within -1 and 1.
double headroom(const Config& base, const Config& added) {
  return ((1 - (added < 0).select(-base, base)) / added.abs().max(kNearZero)).minCoeff();
}

}  // namespace

double Effort::fastest_squared() const { return headroom(standing, steady); }

double Effort::room(double rate_squared, double sign) const {
  return std::max(headroom(standing + steady * rate_squared, sign * speeding), 0.0);
}

std::vector<Effort> torque_efforts(const ArmModel& arm, const Inertia& load, std::span<const PathState> states) {
  const Config zero = Config::Zero();
  std::vector<Effort> efforts;
  efforts.reserve(states.size());
  for (std::size_t first = 0; first < states.size(); first += kLanes) {
    std::array<PathState, kLanes> standing, steady, speeding;
    for (int lane = 0; lane < kLanes; ++lane) {
      steady[lane] = states[std::min(first + lane, states.size() - 1)];
      standing[lane] = {steady[lane].position, zero, zero};
      speeding[lane] = {steady[lane].position, zero, steady[lane].velocity};
    }
    const auto gravity = torques(arm, load, standing);
    const auto at_rate = torques(arm, load, steady);
    const auto per_change = torques(arm, load, speeding);
    for (int lane = 0; lane < kLanes && first + lane < states.size(); ++lane) {
      efforts.push_back({gravity[lane].min(1 - kLeastShare).max(kLeastShare - 1), at_rate[lane] - gravity[lane],
                         per_change[lane] - gravity[lane]});
    }
  }
  return efforts;
}

std::vector<Effort> torque_efforts(const ArmModel& arm, const Inertia& load, std::span<const Config> points) {
  const int last = static_cast<int>(points.size()) - 1;
  std::vector<PathState> states;
  states.reserve(points.size());
  for (int index = 0; index <= last; ++index) {
    const auto point = [&](int offset) { return points[std::clamp(index + offset, 0, last)]; };
    states.push_back({point(0), (point(1) - point(-1)) / (2 * kTickSeconds),
                      (point(1) - 2 * point(0) + point(-1)) / (kTickSeconds * kTickSeconds)});
  }
  return torque_efforts(arm, load, states);
}

StepShares step_shares(const ArmModel& arm, const Inertia& load, const Config& position, const Config& last,
                       const Config& step, const Config& most_change) {
  constexpr double kPerTickSquared = 1 / (kTickSeconds * kTickSeconds);
  // A brake that is weaker than the hardest goes further, so look this much past the hardest one's end.
  constexpr double kFurther = 1.5;
  constexpr int kBrakeStates = 3;
  const double brake_ticks = std::max((step.abs() / most_change).maxCoeff(), kNearZero);
  std::array<PathState, kLanes> states;
  states[0] = {position, last / kTickSeconds, Config::Zero()};
  states[1] = {position, last / kTickSeconds, (step - last) * kPerTickSquared};
  for (int index = 0; index < kBrakeStates; ++index) {
    const double gone = index / (kBrakeStates - 1.0);
    PathState& coasting = states[2 + 2 * index];
    coasting = {position + step * (kFurther * gone * brake_ticks / 2), step * (std::sqrt(1 - gone) / kTickSeconds),
                Config::Zero()};
    states[3 + 2 * index] = {coasting.position, coasting.velocity, -step * (kPerTickSquared / brake_ticks)};
  }
  const auto torque = torques(arm, load, states);
  const auto share = [&](int lane) { return headroom(torque[lane], torque[lane + 1] - torque[lane]); };
  return {std::clamp(share(0), kLeastShare, 1.0),
          std::clamp(std::min({share(2), share(4), share(6)}), 2 * kLeastShare, 1.0)};
}

}  // namespace duomind
