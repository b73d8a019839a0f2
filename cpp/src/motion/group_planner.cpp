// Local search on all the arms' paths in one duration, which is lengthened until the paths are proved to be apart.
#include "motion/group_planner.hpp"

#include <utility>

#include "duomind/motion/effort.hpp"
#include "motion/group_proof.hpp"
#include "motion/overlap_cost.hpp"
#include "motion/reach.hpp"
#include "motion/spline_changes.hpp"

namespace duomind {
namespace {

/// Each member's control points.
using GroupPaths = std::vector<std::vector<Config>>;

double joint_travel(std::span<const Config> points) {
  double sum = 0;
  for (std::size_t index = 1; index < points.size(); ++index) sum += (points[index] - points[index - 1]).abs().sum();
  return sum;
}

/// Whether its joint travel is at most that many times a straight line's.
bool is_direct(const Move& move, double most) {
  return joint_travel(move.points) <= most * joint_travel(std::array{move.points.front(), move.points.back()});
}

class GroupSearch {
 public:
  GroupSearch(std::span<const Move> moves, const Surroundings& surroundings, GroupProof& proof)
      : proof_(proof), overlap_(surroundings) {
    constexpr double kStraight = 1.001;
    for (const Move& move : moves) {
      const ArmModel& arm = surroundings.scene->arms[move.arm];
      members_.push_back({move.arm, &move.load.inertia, StepLimits(arm), SplinePath::along(move.points)});
      const auto alone = static_cast<double>(move.points.size() - 1);
      const double straight = move_seconds(arm, move.points.front(), move.points.back()) / kTickSeconds;
      ticks_ = std::max(ticks_, kFirstSlack * alone);
      least_ticks_ = std::max(least_ticks_, kFirstSlack * (is_direct(move, kStraight) ? alone : straight));
    }
  }

  /// Paths that take at most that long, or none.
  GroupPaths run(double most_ticks) {
    const double give_up = std::max(most_ticks, ticks_);
    while (!refit(ticks_, kInfinity)) {
      ticks_ *= kSlackGrowth;
      if (ticks_ > give_up) return {};
    }
    for (int round = 0; round < kMostRounds && ticks_ <= give_up; ++round) {
      play_round(round == 0);
      GroupPaths paths = timed(most_ticks);
      if (paths.empty() || prove(paths)) return paths;
      ticks_ *= kSlackGrowth;
    }
    return {};
  }

 private:
  /// The first duration over that of the slowest move alone, and its growth after each round that fails.
  static constexpr double kFirstSlack = 1.05, kSlackGrowth = 1.02;
  static constexpr int kMostRounds = 32;

  struct Member {
    int arm;
    const Inertia* load;
    StepLimits limits;
    SplinePath path;
    Config shares = Config::Ones();  ///< Of each joint's acceleration.
    double stride = 0.1;             ///< Of its next step down the gradient [rad].
    bool failed = true;              ///< Its last proof.
  };
  /// In radians of a joint's travel.
  struct Score {
    double overlap, effort;

    [[nodiscard]] double sum() const { return overlap + effort; }
  };

  /// Every arm has one turn, and those that have failed their proof have more.
  void play_round(bool first) {
    constexpr int kFirstTurns = 10, kLaterTurns = 5, kSparingTurn = 2, kSettlingTurns = 3;
    constexpr double kHastening = 0.93, kMostShift = 0.1;
    overlap_.set_lead(kClaimLeadTicks / ticks_);
    for (int turn = 0; turn < (first ? kFirstTurns : kLaterTurns); ++turn) {
      for (Member& member : members_) {
        if (member.failed && turn == kSparingTurn) spare_motors(member);
        if (member.failed || turn == 0) take_turn(member, member.failed && (turn > 0 || !first));
      }
      // Detours that were planned alone get shorter, and then need less time.
      if (first && turn + kSettlingTurns < kFirstTurns && ticks_ > least_ticks_) {
        refit(std::max(kHastening * ticks_, least_ticks_), kMostShift);
      }
    }
  }

  bool fit(const Member& member, SplinePath& path) const { return path.fit(member.limits, member.shares, ticks_); }

  /// Takes on that duration, if no control point has to move further for it than `most` [rad].
  bool refit(double ticks, double most) {
    std::vector<Member> fitted = members_;
    for (Member& member : fitted) {
      const SplinePath old = member.path;
      if (!member.path.fit(member.limits, member.shares, ticks)) return false;
      for (int index = 1; index < SplinePath::kLast; ++index) {
        if ((member.path.points[index] - old.points[index]).abs().maxCoeff() > most) return false;
      }
    }
    ticks_ = ticks;
    members_ = std::move(fitted);
    for (const Member& member : members_) overlap_.accept(member.arm, member.path);
    return true;
  }

  /// Lowers the acceleration of joints whose motors are asked too much, so that the whole group need not be slowed.
  void spare_motors(Member& member) const {
    // Gravity's part of the torque stays, so the acceleration must fall by more than the excess.
    constexpr double kPower = 1.5, kLeastShare = 0.3;
    const std::vector<Config> points = member.path.sampled(static_cast<int>(ticks_) + 1);
    Config most = Config::Ones();
    for (const Effort& torque : torque_efforts(member.limits.arm(), *member.load, points)) {
      most = most.max((torque.standing + torque.steady).abs());
    }
    if ((most == 1).all()) return;
    Member gentler = member;
    gentler.shares = (member.shares / most.pow(kPower)).max(kLeastShare);
    if (fit(gentler, gentler.path)) member = gentler;
  }

  void take_turn(Member& member, bool may_leap) {
    constexpr int kTries = 10;
    constexpr double kDescents = 0.4, kHooked = 0.2;
    OverlapCost::BySample parts;
    const Score score = improve(member, parts, kTries, kDescents);
    if (may_leap && score.overlap > kHooked) leap(member, parts, score);
    overlap_.accept(member.arm, member.path);
  }

  /// Arms that are hooked into each other get free only by a change that makes things worse at first.
  void leap(Member& member, OverlapCost::BySample& parts, const Score& to_beat) {
    constexpr int kLeaps = 10, kDescents = 6;
    constexpr double kLeastLeap = 0.6, kFirstStride = 0.15;
    SplineChanges changes(member.limits, random_);
    Member leapt = member;
    double least = kInfinity;
    for (int attempt = 0; attempt < kLeaps; ++attempt) {
      SplinePath path = member.path;
      if (random_.below(2) == 0) changes.retime(path, crowded_point(parts));
      changes.swerve(path, crowded_point(parts), kLeastLeap);
      const double overlap = fit(member, path) ? overlap_.evaluate(member.arm, path, least) : least;
      if (overlap >= least) continue;
      least = overlap;
      leapt.path = path;
    }
    leapt.stride = kFirstStride;
    if (improve(leapt, parts, kDescents, 1).sum() < to_beat.sum()) member = leapt;
  }

  /// Tries changes to the path, that share of them down the gradient, and keeps those that lower its cost.
  Score improve(Member& member, OverlapCost::BySample& parts, int tries, double descents) {
    constexpr double kNoOverlap = 0.02, kLeastSwerve = 0.1, kLeastStride = 0.01, kMostStride = 0.5;
    SplineChanges changes(member.limits, random_);
    SplinePath::Points gradient;
    const auto with_gradient = [&] {
      const double overlap = overlap_.evaluate(member.arm, member.path, gradient, parts);
      return Score{overlap, member.path.effort(member.limits, ticks_, &gradient)};
    };
    Score score = with_gradient();
    bool stale = false;
    for (int attempt = 0; attempt < tries; ++attempt) {
      const bool descends = random_.uniform(0, 1) < descents;
      if (descends && std::exchange(stale, false)) with_gradient();
      SplinePath path = member.path;
      if (descends) {
        changes.descend(path, gradient, member.stride);
      } else if (const int kind = random_.below(3); kind == 0 || score.overlap < kNoOverlap) {
        changes.straighten(path);
      } else if (kind == 1) {
        changes.retime(path, crowded_point(parts));
      } else {
        changes.swerve(path, crowded_point(parts), kLeastSwerve);
      }
      Score tried{kInfinity, fit(member, path) ? path.effort(member.limits, ticks_) : kInfinity};
      if (tried.effort < score.sum()) tried.overlap = overlap_.evaluate(member.arm, path, score.sum() - tried.effort);
      const bool better = tried.sum() < score.sum();
      if (descends) member.stride = std::clamp(member.stride * (better ? 1.5 : 0.5), kLeastStride, kMostStride);
      if (!better) continue;
      member.path = path;
      score = tried;
      stale = true;
    }
    return score;
  }

  /// A place among the control points, drawn by the overlap around it.
  double crowded_point(const OverlapCost::BySample& parts) {
    const auto part = [&](int sample) { return parts[sample / kLanes][sample % kLanes]; };
    double left = 0;
    for (int sample = 0; sample < OverlapCost::kSamples; ++sample) left += part(sample);
    left = random_.uniform(0, left);
    int sample = 0;
    for (; sample + 1 < OverlapCost::kSamples && left > part(sample); ++sample) left -= part(sample);
    return (sample - 0.5) / 2 + random_.uniform(-1, 1);
  }

  /// By what factor the points must be slowed down to keep the speed envelopes and the motors' torque.
  static double slowing(const Member& member, std::span<const Config> points) {
    constexpr double kLeastStep = 1e-12;
    double factor = 0;
    for (std::size_t index = 1; index < points.size(); ++index) {
      const Config step = points[index] - points[index - 1];
      factor =
          std::max(factor, (step.abs() / member.limits.largest(points[index - 1], step).max(kLeastStep)).maxCoeff());
    }
    for (const Effort& torque : torque_efforts(member.limits.arm(), *member.load, points)) {
      factor = std::max(factor, 1 / std::sqrt(torque.fastest_squared()));
    }
    return factor;
  }

  /// The paths' points, slowed as far as any arm needs. None if that takes longer than `most_ticks`.
  [[nodiscard]] GroupPaths timed(double most_ticks) const {
    for (double ticks = std::ceil(ticks_); ticks <= most_ticks;) {
      GroupPaths paths;
      double factor = 0;
      for (const Member& member : members_) {
        paths.push_back(member.path.sampled(static_cast<int>(ticks)));
        factor = std::max(factor, slowing(member, paths.back()));
      }
      if (factor <= 1) return paths;
      ticks = std::max(ticks + 1, std::ceil(ticks * factor));
    }
    return {};
  }

  /// Whether the paths are free. If not, the cost learns where.
  bool prove(const GroupPaths& paths) {
    for (int member = 0; member < std::ssize(paths); ++member) {
      proof_.trace(member, paths[member]);
      members_[member].failed = false;
      for (int other = 0; other <= member; ++other) {
        for (const int step : proof_.meetings(member, other)) {
          const double share = (step - 0.5) / static_cast<double>(paths[member].size() - 1);
          overlap_.insist(members_[member].arm, members_[other].arm, std::clamp(share, 0.0, 1.0));
          members_[member].failed = members_[other].failed = true;
        }
      }
    }
    return std::ranges::none_of(members_, &Member::failed) && proof_.zones_apart();
  }

  GroupProof& proof_;
  OverlapCost overlap_;
  std::vector<Member> members_;
  double ticks_ = 0, least_ticks_ = 0;
  Random random_{0};
};

}  // namespace

bool coordinate(std::span<Move> moves, const Surroundings& surroundings) {
  // Moves that are apart already are reshaped only if one has this many times the joint travel of a straight line.
  constexpr double kWorthShortening = 1.2;
  // A move as it was planned alone is kept if it has no more than this many times the travel of the reshaped one.
  constexpr double kAsShort = 1.02;
  GroupProof proof(moves, surroundings);
  if (!proof.zones_apart()) return false;
  double slowest = 0, in_turn = 0;
  bool apart = true, direct = true;
  for (int member = 0; member < std::ssize(moves); ++member) {
    for (int other = 0; other < member; ++other) {
      if (proof.goals_meet(member, other)) return false;
    }
    const auto ticks = static_cast<double>(moves[member].points.size());
    slowest = std::max(slowest, ticks);
    in_turn += ticks;
    apart = apart && proof.passes_freely(member);
    direct = direct && is_direct(moves[member], kWorthShortening);
  }
  // The search does not see point clouds.
  if ((apart && direct) || !surroundings.clouds.empty()) return apart;

  GroupPaths paths = GroupSearch(moves, surroundings, proof).run(apart ? slowest : in_turn);
  if (paths.empty()) return apart;
  for (int member = 0; member < std::ssize(moves); ++member) {
    // An arm that is in nobody's way need not take as long as the rest.
    Move& move = moves[member];
    std::vector<Config>& path = paths[member];
    if (move.points.size() < path.size() && joint_travel(move.points) <= kAsShort * joint_travel(path)) {
      proof.trace(member, move.points);
      if (proof.passes_freely(member) && proof.zones_apart()) continue;
      proof.trace(member, path);
    }
    move.points = std::move(path);
    move.untouched = {0, static_cast<int>(move.points.size()) - 1};
  }
  return true;
}

}  // namespace duomind
