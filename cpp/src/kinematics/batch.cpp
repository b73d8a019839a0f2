#include "duomind/kinematics/batch.hpp"

#include "common/parallel.hpp"
#include "duomind/kinematics/dls.hpp"
#include "duomind/kinematics/ik.hpp"
#include "kinematics/task.hpp"

namespace duomind {
namespace {

/// Calls `work(lanes, first, used)` for each four rows. The last row fills any lanes left over.
template <class Work>
void in_fours(const Chain& chain, std::size_t count, Rows q, Work&& work) {
  parallel_for(count, 2048, [&](std::size_t begin, std::size_t end) {
    PerJoint<Double4> lanes;
    for (std::size_t first = begin; first < end; first += kDoubleLanes) {
      const auto row = [&](std::size_t lane) { return q[std::min(first + lane, end - 1)]; };
      for (int joint = 0; joint < chain.size(); ++joint) {
        lanes[joint] = Double4{row(0)[joint], row(1)[joint], row(2)[joint], row(3)[joint]};
      }
      work(lanes.data(), first, static_cast<int>(std::min<std::size_t>(kDoubleLanes, end - first)));
    }
  });
}

template <class Work>
void row_by_row(std::size_t count, std::size_t grain, Work&& work) {
  parallel_for(count, grain, [&](std::size_t begin, std::size_t end) {
    for (std::size_t row = begin; row < end; ++row) work(row);
  });
}

}  // namespace

void tool_poses(const Chain& chain, std::size_t count, Rows q, double* X_base_tool) {
  in_fours(chain, count, q, [&](const Double4* lanes, std::size_t first, int used) {
    const Rigid<Double4> tool = forward(chain, lanes, [](int, const Rigid<Double4>&) {});
    for (int lane = 0; lane < used; ++lane) {
      const auto pick = [&](const Vec3<Double4>& v) { return Vec3<double>{v.x[lane], v.y[lane], v.z[lane]}; };
      store_pose(to_pose({pick(tool.x), pick(tool.y), pick(tool.z), pick(tool.origin)}),
                 X_base_tool + (first + lane) * kPoseSize);
    }
  });
}

void jacobians(const Chain& chain, std::size_t count, Rows q, double* J) {
  const int size = chain.size();
  in_fours(chain, count, q, [&](const Double4* lanes, std::size_t first, int used) {
    PerJoint<Twist<Double4>> columns;
    jacobian_columns(chain, lanes, filled<Double4>(1), columns.data());
    for (int joint = 0; joint < size; ++joint) {
      const std::array<Double4, 6> column = columns[joint].entries();
      for (int lane = 0; lane < used; ++lane) {
        for (int row = 0; row < 6; ++row) J[((first + lane) * 6 + row) * size + joint] = column[row][lane];
      }
    }
  });
}

void ik_steps(const Chain& chain, std::size_t count, Rows q, Rows X_base_target, double* q_next) {
  row_by_row(count, 256, [&](std::size_t row) {
    ik_step(chain, q[row], load_pose(X_base_target[row]), q_next + row * chain.size());
  });
}

void solve_iks(const Chain& chain, std::size_t count, Rows X_base_target, Rows seed, const IkResults& results,
               Match match) {
  row_by_row(count, 32, [&](std::size_t row) {
    const Pose target = load_pose(X_base_target[row]);
    double* q = results.q + row * chain.size();
    results.solved[row] = solve_ik(chain, target, seed[row], q, Within::kLimits, match);
    const Residual left = residual(chain, q, target, match);
    results.position_error[row] = left.position;
    results.rotation_error[row] = left.rotation;
  });
}

}  // namespace duomind
