#include "duomind/geometry/cloud_filter.hpp"

#include <deque>
#include <utility>

#include "duomind/common/errors.hpp"
#include "duomind/geometry/separation.hpp"
#include "geometry/voxel_grid.hpp"

namespace duomind {
namespace {

/// Points count at least this far beyond the arms' reach [m], for the loads that they may yet take.
constexpr float kLoadRoom = 0.5F;
/// Known things are tried against this many voxels together before they are tried against each.
constexpr std::size_t kGroupSize = 32;
/// If more than one point in this many stands alone, the cloud is sparse rather than noisy, and none is a stray.
constexpr std::size_t kPointsPerStray = 50;
/// A surface that is seen more steeply than this slope, 84 degrees, is taken for the blur at an edge.
constexpr float kSteepest = 10;

void check(const CloudSettings& settings, std::size_t points) {
  if (!(settings.voxel >= 1e-3F && settings.padding >= 2 * settings.voxel && settings.padding <= 1)) {
    throw InputError("a voxel must be at least 1 mm, and the padding from two voxels to 1 m");
  }
  if (points > kMaxCloudPoints) {
    throw InputError("a cloud of " + std::to_string(points) + " points; the limit is " +
                     std::to_string(kMaxCloudPoints));
  }
}

/// An object may be held by its very end, and keeps the padding too.
float load_room(const Scene& scene, const CloudSettings& settings) {
  float room = kLoadRoom;
  for (const Obstacle& obstacle : scene.obstacles) {
    if (obstacle.mass == 0) continue;
    for (const Solid& piece : obstacle.shape.pieces()) {
      const float radius = length(piece.frame().origin - obstacle.shape.main().frame().origin) + piece.radius();
      room = std::max(room, 2 * radius + settings.padding);
    }
  }
  return room;
}

/// With no step longer than a tick allows. The proof of a longer one is loose, and would take more for the arm.
std::vector<Config> in_ticks(const ArmModel& arm, std::span<const Config> path) {
  constexpr double kMostSteps = 50;
  std::vector<Config> points{path.front()};
  for (const Config& next : path.subspan(1)) {
    const Config from = points.back();
    double ticks = 1;
    for (int joint = 0; joint < arm.joint_count(); ++joint)
      ticks =
          std::max(ticks, std::abs(next[joint] - from[joint]) / (arm.chain().joint(joint).limits.speed * kTickSeconds));
    const int steps = static_cast<int>(std::lround(std::min(ticks, kMostSteps)));
    for (int step = 1; step < steps; ++step) points.emplace_back(from + (next - from) * step / steps);
    points.push_back(next);
  }
  return points;
}

class Filter {
 public:
  Filter(const KnownGeometry& known, const CloudSettings& settings)
      : known_(&known),
        settings_(settings),
        per_metre_(1 / settings.voxel),
        load_room_(load_room(*known.scene, settings)) {
    for (int arm = 0; arm < std::ssize(known.arms); ++arm) add_arm(known.scene->arms[arm], known.arms[arm]);
  }

  void add_point(const Vec3<float>& point) {
    if (!std::isfinite(point.x + point.y + point.z)) return;
    ++result_.points;
    if (const Vec3<float> beyond = reach_.nearest_to(point) - point; dot(beyond, beyond) > 0) {
      ++result_.far;
      return;
    }
    const Vec3<float> place = scaled(point, per_metre_);
    const auto below = [](float value) { return static_cast<int>(std::floor(value)); };
    Voxel& voxel = grid_[{below(place.x), below(place.y), below(place.z)}];
    voxel.offsets = voxel.offsets + (place - voxel.corner());
    if (voxel.points++ == 0) check_size();
  }

  void remember(const Voxel& earlier) {
    if (Voxel& voxel = grid_[earlier.index]; voxel.points == 0) voxel = earlier;
    check_size();
  }

  FilteredCloud finish() && {
    std::vector<Voxel> voxels = std::move(grid_).take();
    if (!voxels.empty()) drop_known(voxels);
    std::erase_if(voxels, [](const Voxel& voxel) { return voxel.points == 0; });
    drop_strays(voxels);
    voxels.shrink_to_fit();
    result_.cloud = std::make_shared<PointCloud>(std::move(voxels), settings_.voxel, settings_.padding);
    return result_;
  }

 private:
  void add_arm(const ArmModel& model, const KnownGeometry::Arm& arm) {
    Sweep& sweep = sweeps_.emplace_back(model);
    sweep.carry(arm.load);
    sweep.ignore_speed();
    sweep.trace_from_rest(in_ticks(model, arm.path));
    float reach = 0;
    for_each_body(sweep.bodies(), [&](int body) { reach = std::max(reach, sweep.reach(body)); });
    reach += load_room_;
    const Vec3<float> shoulder = model.chain().offsets<float>()[0].origin;
    for (const auto axis : {&Vec3<float>::x, &Vec3<float>::y, &Vec3<float>::z}) {
      reach_.low.*axis = std::min(reach_.low.*axis, shoulder.*axis - reach);
      reach_.high.*axis = std::max(reach_.high.*axis, shoulder.*axis + reach);
    }
  }

  void check_size() const {
    if (grid_.size() <= kMaxCloudVoxels) return;
    throw InputError("the cloud fills over " + std::to_string(kMaxCloudVoxels) +
                     " voxels within reach of the arms, which is the limit; use larger voxels");
  }

  /// Leaves them without points.
  void drop_known(std::span<Voxel> voxels) {
    const VoxelGroup group(voxels);
    if (voxels.size() > kGroupSize) {
      for (const std::span<Voxel> half : group.split()) drop_known(half);
      return;
    }
    const AlignedBox box = group.box(settings_.voxel);
    const Bounds bounds = box.bounds();
    for (const Shape& shape : known_->obstacles) {
      if (!bounds.within(settings_.padding, shape.bounds())) continue;
      for (const Solid& piece : shape.pieces()) {
        if (bounds.within(settings_.padding, piece.bounds())) drop_near(piece, voxels);
      }
    }
    for (const Sweep& sweep : sweeps_) {
      if (bounds.within(settings_.padding, sweep.bounds())) drop_near(sweep, box, voxels);
    }
  }

  void drop_near(const Solid& solid, std::span<Voxel> voxels) {
    for (std::size_t first = 0; first < voxels.size(); first += kLanes) {
      const std::span<Voxel> some = voxels.subspan(first, std::min<std::size_t>(kLanes, voxels.size() - first));
      Vec3<Float8> means{};
      unsigned left = 0;
      for (int lane = 0; lane < std::ssize(some); ++lane) {
        if (some[lane].points == 0) continue;
        const Vec3<float> mean = some[lane].mean(settings_.voxel);
        means.x[lane] = mean.x;
        means.y[lane] = mean.y;
        means.z[lane] = mean.z;
        left |= 1U << lane;
      }
      if (left != 0) left &= lane_bits(solid.distance(solid.frame().unapply(means)).value < settings_.padding);
      for (; left != 0; left &= left - 1) {
        const int lane = std::countr_zero(left);
        if (solid.kind() != SolidKind::kHull || is_near(solid, lane_of(means, lane))) drop(some[lane]);
      }
    }
  }

  /// Exact, where `Solid::distance` takes a hull for the box around it.
  [[nodiscard]] bool is_near(const Solid& hull, const Vec3<float>& point) const {
    const double padding = settings_.padding;
    return proximity(AlignedBox{point, point}.solid().placed(), hull.placed(), padding, padding).distance < padding;
  }

  /// By the guard's own proof, which keeps an arm further off than this. So an arm erases nothing by coming near it.
  void drop_near(const Sweep& sweep, const AlignedBox& box, std::span<Voxel> voxels) {
    // The path was measured, so the allowance that the proof adds is taken off again.
    const float margin = std::max(0.0F, settings_.padding - sweep.arm().tracking().at_rest);
    const auto near = [&](const AlignedBox& place) {
      return body_near_solid({&sweep, sweep.all()}, kAllBodies, place.solid(), margin).has_value();
    };
    if (std::ranges::none_of(voxels, &Voxel::points) || !near(box)) return;
    for (Voxel& voxel : voxels) {
      if (voxel.points == 0) continue;
      if (const Vec3<float> mean = voxel.mean(settings_.voxel); near({mean, mean})) drop(voxel);
    }
  }

  void drop(Voxel& voxel) { result_.known += std::exchange(voxel.points, 0); }

  void drop_strays(std::vector<Voxel>& voxels) {
    const auto pair_of = [](const Voxel& voxel) {
      return Voxel::Index{voxel.index[0] >> 1, voxel.index[1] >> 1, voxel.index[2] >> 1};
    };
    VoxelGrid coarse;
    for (const Voxel& voxel : voxels) coarse[pair_of(voxel)].points += voxel.points;
    const auto has_company = [&](const Voxel& voxel) {
      const auto [x, y, z] = pair_of(voxel);
      constexpr std::array kSteps{0, -1, 1};
      int points = 0;
      for (int near = 0; near < 27 && points < settings_.min_points; ++near) {
        points += coarse.points_in({x + kSteps[near % 3], y + kSteps[near / 3 % 3], z + kSteps[near / 9]});
      }
      return points >= settings_.min_points;
    };
    const auto alone = std::ranges::partition(voxels, has_company);
    std::size_t strays = 0;
    for (const Voxel& voxel : alone) strays += voxel.points;
    if (strays * kPointsPerStray > result_.points) return;
    result_.strays = strays;
    voxels.erase(alone.begin(), alone.end());
  }

  const KnownGeometry* known_;
  CloudSettings settings_;
  float per_metre_, load_room_;
  AlignedBox reach_{{kInfinity, kInfinity, kInfinity}, {-kInfinity, -kInfinity, -kInfinity}};
  std::deque<Sweep> sweeps_;
  VoxelGrid grid_;
  FilteredCloud result_;
};

/// A depth camera blends the two sides of an edge into points that float between them. Something thin is nearer than
/// both its neighbours, and so is kept.
bool floats_between(float before, float depth, float after, float jump) {
  const auto [nearer, further] = std::minmax(before, after);
  return nearer > 0 && std::isfinite(further) && depth - nearer > jump && further - depth > jump;
}

}  // namespace

FilteredCloud filter_points(std::span<const float> points, const KnownGeometry& known, const CloudSettings& settings) {
  check(settings, points.size() / 3);
  Filter filter(known, settings);
  for (std::size_t x = 0; x + 2 < points.size(); x += 3) filter.add_point({points[x], points[x + 1], points[x + 2]});
  return std::move(filter).finish();
}

FilteredCloud filter_depth(const DepthImage& image, const PointCloud* earlier, const KnownGeometry& known,
                           const CloudSettings& settings) {
  check(settings, image.depths.size());
  if (image.width < 1 || image.depths.size() % image.width != 0 || !(image.fx > 0 && image.fy > 0)) {
    throw InputError("a depth image needs whole rows, and positive focal lengths");
  }
  if (earlier != nullptr && earlier->side() != settings.voxel) throw InputError("the earlier cloud has other voxels");
  const int width = image.width, height = static_cast<int>(image.depths.size()) / width;
  const auto at = [&](int u, int v) {
    return u >= 0 && u < width && v >= 0 && v < height ? image.depths[v * width + u] : 0;
  };
  const Rigid<float> X_world_camera = to_rigid<float>(image.X_world_camera);
  const float across = 1 / image.fx, down = 1 / image.fy;
  Filter filter(known, settings);
  for (int v = 0; v < height; ++v) {
    for (int u = 0; u < width; ++u) {
      const float depth = at(u, v);
      if (!(depth > 0)) continue;
      const float jump = std::max(settings.padding, kSteepest * depth * across);
      if (floats_between(at(u - 1, v), depth, at(u + 1, v), jump) ||
          floats_between(at(u, v - 1), depth, at(u, v + 1), jump)) {
        continue;
      }
      const Vec3<float> ray{(static_cast<float>(u) - image.cx) * across, (static_cast<float>(v) - image.cy) * down, 1};
      filter.add_point(X_world_camera.apply(scaled(ray, depth)));
    }
  }
  for (const Voxel& voxel : earlier != nullptr ? earlier->voxels() : std::span<const Voxel>()) {
    const Vec3<float> place = X_world_camera.unapply(voxel.mean(settings.voxel));
    const auto pixel = [&](float aside, float focal, float centre, int count) {
      return static_cast<int>(
          std::lround(std::clamp(aside / place.z * focal + centre, -1.0F, static_cast<float>(count))));
    };
    const float depth =
        place.z > 0 ? at(pixel(place.x, image.fx, image.cx, width), pixel(place.y, image.fy, image.cy, height)) : 0;
    if (!(depth > 0 && depth > place.z - settings.padding)) filter.remember(voxel);
  }
  return std::move(filter).finish();
}

}  // namespace duomind
