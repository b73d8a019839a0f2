// From a sensor's points to the voxels that nothing known explains. It takes milliseconds, so it is never part of a
// tick.
#pragma once

#include "duomind/geometry/point_cloud.hpp"
#include "duomind/geometry/scene.hpp"

namespace duomind {

inline constexpr std::size_t kMaxCloudPoints = std::size_t{1} << 24, kMaxCloudVoxels = 1'000'000;

struct CloudSettings {
  float voxel = 0.01F;    ///< The side of one [m].
  float padding = 0.02F;  ///< How far a point may lie from the surface that it belongs to [m].
  int min_points = 4;     ///< Fewer than this in a cube of six voxels a side are strays.
};

/// What stood in the cell while a cloud was taken. It is a copy, so any thread may use it.
struct KnownGeometry {
  struct Arm {
    std::vector<Config> path;  ///< One a tick, and at least one.
    Body load;
  };

  std::shared_ptr<const Scene> scene;
  std::vector<Arm> arms;
  std::vector<Shape> obstacles;
};

/// Through a pinhole lens, in OpenCV's conventions.
struct DepthImage {
  /// Along the camera's z [m], row by row. Infinity says that nothing is there; zero and NaN, that it is not known.
  std::span<const float> depths;
  int width;
  float fx, fy, cx, cy;
  Pose X_world_camera;
};

struct FilteredCloud {
  std::shared_ptr<PointCloud> cloud;
  /// How many finite points were given, and how many were dropped for each reason.
  std::size_t points = 0, far = 0, known = 0, strays = 0;
};

/// `points` are x, y and z in the world, one after another. Throws InputError past the limits of size.
FilteredCloud filter_points(std::span<const float> points, const KnownGeometry& known, const CloudSettings& settings);

/// Voxels of the same camera's `earlier` cloud stay, unless the image sees the place where they were. Otherwise an arm
/// that came between the camera and an obstacle would make it vanish.
FilteredCloud filter_depth(const DepthImage& image, const PointCloud* earlier, const KnownGeometry& known,
                           const CloudSettings& settings);

}  // namespace duomind
