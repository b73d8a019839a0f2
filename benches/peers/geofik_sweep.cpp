// Times GeoFIK from C++: it takes joint 7 as given, so that is swept until a branch lies inside the limits.
#include <geofik.h>

#include <algorithm>
#include <chrono>
#include <iostream>

/// Poses are 4x4, row by row. Returns the seconds a pose. One that is not solved leaves its row of `answers` alone.
extern "C" double time_sweeps(int count, const double* poses, int angle_count, const double* angles,
                              const double* lower, const double* upper, double* answers) {
  const auto inside = [&](const std::array<double, 7>& q) {
    for (int joint = 0; joint < 7; ++joint) {
      if (!(lower[joint] <= q[joint] && q[joint] <= upper[joint])) return false;
    }
    return true;
  };
  // It prints a line for each angle that fails.
  std::cout.setstate(std::ios::failbit);
  const auto start = std::chrono::steady_clock::now();
  for (int row = 0; row < count; ++row) {
    const double* X = poses + 16 * row;
    const std::array position{X[3], X[7], X[11]};
    const std::array rotation{X[0], X[1], X[2], X[4], X[5], X[6], X[8], X[9], X[10]};
    for (int angle = 0; angle < angle_count; ++angle) {
      std::array<std::array<double, 7>, 8> branches;
      const auto end = branches.begin() + franka_ik_q7(position, rotation, angles[angle], branches);
      const auto found = std::find_if(branches.begin(), end, inside);
      if (found == end) continue;
      std::copy(found->begin(), found->end(), answers + 7 * row);
      break;
    }
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  std::cout.clear();
  return elapsed.count() / count;
}
