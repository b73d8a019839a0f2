#include "motion/tool_path_planner.hpp"

#include <numbers>

#include "duomind/kinematics/ik.hpp"
#include "motion/reach.hpp"
#include "motion/steady_timing.hpp"

namespace duomind {
namespace {

constexpr int kHeadings = 12;
/// The budget: how many postures are timed, and to how many a way is sought.
constexpr int kTimedPostures = 8, kSoughtPostures = 3;
/// A posture is tried at once if it keeps this far from the joints' limits [rad], and to this share of their speeds.
constexpr double kEasyRoom = 0.1, kEasyShare = 0.5;
/// The least way in to a path with declared contact [m].
constexpr double kWayIn = 0.02;
/// The arm rests at the start for this long. It settles, and an arm that was held up regains its full rate.
constexpr int kSettlingTicks = 5;

class ToolPathPlanner {
 public:
  ToolPathPlanner(FreeSpace& space, const Transfer& transfer)
      : space_(space), transfer_(transfer), path_(transfer.X_world_path), speed_(transfer.speed.value_or(0)) {
    neutral_ = transfer.start;
    const Chain& chain = space.arm().chain();
    for (int joint = 0; joint < chain.size(); ++joint) neutral_[joint] += chain.to_posture(joint, neutral_[joint]);
    const bool departs = transfer.departure.length > 0 && transfer.departure.width;
    width_ = transfer.width.value_or(departs ? *transfer.departure.width : transfer.start[kWidth]);
  }

  TransferPlan plan() {
    if (const auto pose = first_out_of_reach()) return {{}, {}, {}, PlanFailure::kPathOutOfReach, {}, *pose};
    if (const auto pose = path_.turn_on_the_spot()) return {{}, {}, {}, PlanFailure::kPathTooFast, {}, *pose};

    // Postures at the start are quickest to reach. Those at the middle leave the joints room both ways.
    std::vector<std::pair<double, Postures>> strained;
    const int middle = static_cast<int>(path_.milestones().size()) / 2;
    for (const auto& [anchor, near] : {std::pair(0, transfer_.start), std::pair(middle, neutral_)}) {
      for (Config config : reach(space_.limits(), headings_at(anchor), near, transfer_.seed)) {
        config[kWidth] = width_;
        for (const Sharing sharing : sharings()) {
          Postures postures = follow_milestones(space_.limits(), path_, anchor, config, speed_, sharing);
          if (const auto strain = screen(postures); strain && *strain > kEasyShare) {
            strained.emplace_back(*strain, std::move(postures));
          } else if (strain) {
            attempt(postures);
          }
          if (settled_) return result_;
        }
      }
    }
    std::ranges::stable_sort(strained, {}, [](const auto& entry) { return entry.first; });
    for (auto entry = strained.begin(); entry != strained.end() && !settled_; ++entry) attempt(entry->second);
    return result_;
  }

 private:
  [[nodiscard]] std::vector<Sharing> sharings() const {
    const auto changes = std::span(space_.limits().change().data(), space_.arm().joint_count());
    const auto [least, most] = std::ranges::minmax(changes);
    if (changes.size() > 6 && most > 2 * least) return {Sharing::kByAcceleration, Sharing::kEvenly};
    return {Sharing::kEvenly};
  }

  [[nodiscard]] std::vector<Pose> headings_at(int milestone) const {
    std::vector<Pose> poses(transfer_.any_heading ? kHeadings : 1);
    for (int turn = 0; turn < std::ssize(poses); ++turn) {
      poses[turn] = with_heading(path_.milestone(milestone).X_world_tool, 2 * std::numbers::pi * turn / kHeadings);
    }
    return poses;
  }

  [[nodiscard]] std::optional<int> first_out_of_reach() const {
    Config last = neutral_;
    for (int index = 0; index < std::ssize(path_.milestones()); ++index) {
      const auto reaches = [&, seed = last](const Pose& X_world_tool) {
        return solve_ik(space_.arm().chain(), X_world_tool, seed.data(), last.data());
      };
      if (std::ranges::none_of(headings_at(index), reaches)) return path_.milestone(index).pose;
    }
    return std::nullopt;
  }

  /// Keeps the failure of the posture that passed the most checks and then came furthest.
  void fail(PlanFailure failure, int pose, const std::optional<Blocker>& blocker = {}) {
    if (ways_sought_ == 0 && std::pair(failure, pose) > std::pair(result_.failure, result_.pose)) {
      result_ = {{}, {}, blocker, failure, {}, pose};
    }
  }

  /// The quick checks. If they pass: the largest share of its speed that a joint needs, and 1 more if one nears a
  /// limit.
  std::optional<double> screen(const Postures& postures) {
    if (postures.configs.empty()) {
      fail(PlanFailure::kPathNeedsNewPosture, postures.failed_pose);
      return std::nullopt;
    }
    const StepLimits& limits = space_.limits();
    const int joints = space_.arm().joint_count();
    const Config easy_room = ((limits.upper() - limits.lower()) / 50).min(kEasyRoom);
    double share = 0;
    bool near_limit = false;
    std::optional<int> too_fast_at;
    for (int index = 0; index < std::ssize(postures.configs); ++index) {
      const Config& config = postures.configs[index];
      if (const auto found = space_.blocker_at(config, transfer_.approach.touches)) {
        fail(PlanFailure::kPathNotFree, path_.milestone(index).pose, found);
        // The hand is in the same place in every posture.
        settled_ = found->is_surface() && found->body >= kHand && !transfer_.any_heading;
        return std::nullopt;
      }
      near_limit |= ((config - limits.lower()).min(limits.upper() - config) < easy_room).head(joints).any();
      if (index == 0) continue;
      const double ticks =
          (path_.milestone(index).distance - path_.milestone(index - 1).distance) / (speed_ * kTickSeconds);
      const Config step = (config - postures.configs[index - 1]) / ticks;
      share = std::max(share, (step.abs() / limits.largest(config, step).max(1e-12)).maxCoeff());
      if (share > 1 && !too_fast_at) too_fast_at = path_.milestone(index).pose;
    }
    if (!too_fast_at) return share + (near_limit ? 1 : 0);
    fail(PlanFailure::kPathTooFast, *too_fast_at);
    return std::nullopt;
  }

  void attempt(const Postures& at_milestones) {
    settled_ = ++postures_timed_ == kTimedPostures * std::ssize(sharings());
    const Postures postures = follow_waypoints(space_.arm(), path_, at_milestones);
    if (postures.configs.empty()) return fail(PlanFailure::kPathNeedsNewPosture, postures.failed_pose);
    const SteadyTiming timing = time_steadily(space_.limits(), transfer_.load, path_, postures.configs, speed_);
    if (timing.points.empty()) return fail(PlanFailure::kPathTooFast, path_.pose_at(timing.failed_at));
    if (!passes_guard(timing)) return;

    TransferPlan plan = plan_transfer(space_, way_to(timing.points.front()));
    if (plan.points.empty()) {
      settled_ |= ++ways_sought_ == kSoughtPostures || plan.failure == PlanFailure::kCannotDepart;
      if (ways_sought_ == 1) result_ = std::move(plan);
      return;
    }
    // Continuous joints may have arrived whole turns away.
    const Config arrival = plan.points.back();
    plan.reserved.from = static_cast<int>(plan.points.size()) - 1;
    plan.points.insert(plan.points.end(), kSettlingTicks - 1, arrival);
    for (const Config& point : timing.points) plan.points.emplace_back(arrival + (point - timing.points.front()));
    plan.reserved.to = static_cast<int>(plan.points.size()) - 1;
    result_ = std::move(plan);
    settled_ = true;
  }

  /// Whether the guard lets every step be taken at its speed.
  bool passes_guard(const SteadyTiming& timing) {
    const std::span<const Touch> touches = transfer_.approach.touches;
    const int last = static_cast<int>(timing.points.size()) - 1;
    space_.trace(timing.points);
    StepRange steps{0, last + 1};
    if (!space_.steps_blocker(steps, touches)) return true;
    while (!steps.single()) steps = space_.steps_blocker(steps.early(), touches) ? steps.early() : steps.late();
    const std::optional<Blocker> at_speed = space_.steps_blocker(steps, touches);

    // What slows the arm here may well stop it a little further on, and then that is the cause.
    for (int point = steps.from; point <= last; ++point) {
      if (const auto found = space_.blocker_at(timing.points[point], touches)) {
        fail(PlanFailure::kPathNotFree, path_.pose_at(timing.distances[point]), found);
        return false;
      }
    }
    fail(PlanFailure::kPathTooNear, path_.pose_at(timing.distances[steps.from]), at_speed);
    return false;
  }

  [[nodiscard]] Transfer way_to(const Config& start) const {
    Transfer way = transfer_;
    way.X_world_path.clear();
    way.speed.reset();
    way.configs = {start};
    way.width = width_;
    way.final_width.reset();
    way.approach.direction = -transfer_.X_world_path.front().linear().col(2);
    if (way.approach.length == 0 && !way.approach.touches.empty()) way.approach.length = kWayIn;
    return way;
  }

  FreeSpace& space_;
  const Transfer& transfer_;
  ToolPath path_;
  double speed_, width_;
  Config neutral_;
  TransferPlan result_{{}, {}, {}, PlanFailure::kPathOutOfReach, {}, 0};
  bool settled_ = false;  ///< There is a plan, or no use in going on.
  int postures_timed_ = 0, ways_sought_ = 0;
};

}  // namespace

TransferPlan plan_tool_path(FreeSpace& space, const Transfer& transfer) {
  return ToolPathPlanner(space, transfer).plan();
}

}  // namespace duomind
