#pragma once

#include <string>
#include <vector>

#include "duomind/geometry/arm_model.hpp"

namespace duomind {

inline constexpr int kMaxArms = 64, kMaxZones = 64;

/// One bit an arm, or a zone.
using ArmMask = std::uint64_t;
using ZoneMask = std::uint64_t;

inline std::uint64_t bit(int index) { return std::uint64_t{1} << index; }

struct Obstacle {
  std::string name;
  Shape shape;
  double mass = 0;  ///< Of an object [kg].
};

struct Zone {
  std::string name;
  Solid solid;
};

/// What a cell file says of geometry. It never changes.
struct Scene {
  std::vector<ArmModel> arms;
  std::vector<Obstacle> obstacles{};  ///< Fixtures, and objects where they start.
  std::vector<Zone> zones{};
  float arm_margin;       ///< Between arms [m].
  float obstacle_margin;  ///< To fixtures and objects [m].
  int removals = 0;       ///< How many objects a controller has removed to arrive at it. Each renumbers the later ones.

  /// Throws InputError for a count, margin, tracking bound or size that the guard cannot work with.
  void check() const;

  /// Between an arm's own bodies. A wider one would stiffen a wrist whose links always lie close together.
  [[nodiscard]] float self_margin() const { return std::min(obstacle_margin, 0.003F); }
};

}  // namespace duomind
