// tf2's BufferCore behind a C interface. The clock covers its inserts alone: the messages are built beforehand.
#include <tf2/buffer_core.h>

#include <chrono>

/// `poses` is (messages, edges, 7): xyz, then xyzw. The first `untimed` messages only fill the history. Returns the
/// seconds that each of the others took, and writes the pose of the last child in the first parent at `stamp`.
extern "C" double time_inserts(int messages, int untimed, int edges, const char** parents, const char** children,
                               const long* stamps, const double* poses, long stamp, double* found) {
  std::vector<geometry_msgs::TransformStamped> message(edges);
  const std::string authority = "bench";
  tf2::BufferCore buffer;
  std::chrono::duration<double> taken{0};
  for (int serial = 0; serial < messages; ++serial) {
    for (int edge = 0; edge < edges; ++edge) {
      message[edge].header.stamp.fromNSec(stamps[serial]);
      message[edge].header.frame_id = parents[edge];
      message[edge].child_frame_id = children[edge];
      auto& [p, q] = message[edge].transform;
      for (double* value : {&p.x, &p.y, &p.z, &q.x, &q.y, &q.z, &q.w}) *value = *poses++;
    }
    const auto start = std::chrono::steady_clock::now();
    for (const auto& transform : message) buffer.setTransform(transform, authority);
    if (serial >= untimed) taken += std::chrono::steady_clock::now() - start;
  }

  const auto [p, q] = buffer.lookupTransform(parents[0], children[edges - 1], ros::Time().fromNSec(stamp)).transform;
  for (const double value : {p.x, p.y, p.z, q.x, q.y, q.z, q.w}) *found++ = value;
  return taken.count() / (messages - untimed);
}
