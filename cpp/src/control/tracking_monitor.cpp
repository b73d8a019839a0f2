#include "duomind/control/tracking_monitor.hpp"

#include <bit>

#include "duomind/motion/step_limits.hpp"
#include "geometry/region_spread.hpp"

namespace duomind {

void TrackingMonitor::reset(const Config& config) { commands_.fill(config); }

void TrackingMonitor::advance(const CommittedTrajectory& committed, Tick now, Tick elapsed) {
  const Tick fresh = std::min<Tick>(elapsed, std::ssize(commands_));
  std::shift_right(commands_.begin(), commands_.end(), fresh);
  for (Tick age = 0; age < fresh; ++age) commands_[age] = committed.command(now - age);
}

void TrackingMonitor::shift(const Config& change) {
  for (Config& command : commands_) command += change;
}

Config TrackingMonitor::command(double age) const { return point_along(commands_, age); }

double TrackingMonitor::best_match(const Config& measured) const {
  double best_lag = 0;
  double least = std::numeric_limits<double>::infinity();
  for (int age = 0; age < kMaxLag; ++age) {
    const auto step = (commands_[age + 1] - commands_[age]).head<kMaxArmJoints>().eval();
    const auto offset = (measured - commands_[age]).head<kMaxArmJoints>().eval();
    const double share = std::clamp((offset * step).sum() / std::max(step.square().sum(), 1e-30), 0.0, 1.0);
    if (const double distance = (offset - share * step).square().sum(); distance < least) {
      least = distance;
      best_lag = age + share;
    }
  }
  return best_lag;
}

TrackingMonitor::Comparison TrackingMonitor::judge(const Sweep& sweep, const Config& measured,
                                                   std::optional<double> age) const {
  if (age) return judge_at(sweep, measured, *age);
  const Comparison prompt = judge_at(sweep, measured, 0);
  return prompt.within_bound ? prompt : judge_at(sweep, measured, best_match(measured));
}

TrackingMonitor::Comparison TrackingMonitor::judge_at(const Sweep& sweep, const Config& measured, double lag) const {
  const ArmModel& arm = sweep.arm();
  std::array configs{command(lag), measured};
  configs[1][kWidth] = configs[0][kWidth];
  const auto age = static_cast<int>(lag);
  const JointMotion motion{.change = JointMotion::Values::Zero(),
                           .drift = (configs[1] - configs[0]).abs().cast<float>(),
                           .speed = ((commands_[age] - commands_[age + 1]).abs() / kTickSeconds).cast<float>()};
  PerBody bound, speeds, allowance;
  for (int half = 0; half < 2; ++half) {
    const Sweep::Slack slack = sweep.slack(motion, 0, half);
    bound.lanes[half] = slack.drift;
    speeds.lanes[half] = slack.speed;
  }
  // Its stops are proved with the speeds that bodies have in this posture, so it is held to those.
  if (arm.tracking().declares_stop()) speeds = body_speeds(sweep, configs[0], motion.speed);
  BodyMask doubtful = 0;
  for (int half = 0; half < 2; ++half) {
    allowance.lanes[half] = arm.tracking().at_rest + arm.tracking().per_speed * speeds.lanes[half];
    doubtful |= lane_bits(bound.lanes[half] > allowance.lanes[half]) << (half * kLanes);
  }
  Comparison comparison{true, lag, 0};
  if (doubtful == 0) return comparison;

  // The joints' errors need not add up, so measure each vertex.
  ArmFrames<Float8> frames;
  arm.place(configs, frames);
  for (; doubtful != 0; doubtful &= doubtful - 1) {
    const int index = std::countr_zero(doubtful);
    const Rigid<Float8>& poses = frames[arm.frame_of(index)];
    const Body& body = sweep.body(index);
    if (body.empty()) continue;
    const MovingBody moving{&body, lane_of(poses, 0) * body.X_body_pieces, lane_of(poses, 1) * body.X_body_pieces, 0,
                            0};
    Float8 squares{};
    for (const SphereBlock& vertices : body.pieces->outline) {
      const Vec3<Float8> off = moving.move(vertices).by;
      squares = max(squares, dot(off, off));
    }
    const float error = std::sqrt(greatest(squares));
    comparison.within_bound &= error <= allowance[index];
    comparison.error = std::max<double>(comparison.error, error);
  }
  return comparison;
}

void TrackingMonitor::record(Stamp stamp, const Config& measured) {
  records_[record_count_++ % kRecordLength] = {stamp, measured, commands_[0]};
}

std::vector<TrackingMonitor::Record> TrackingMonitor::records() const {
  std::vector<Record> records;
  for (Tick index = std::max<Tick>(record_count_ - kRecordLength, 0); index < record_count_; ++index) {
    records.push_back(records_[index % kRecordLength]);
  }
  return records;
}

}  // namespace duomind
