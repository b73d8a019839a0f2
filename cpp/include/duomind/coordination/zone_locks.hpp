#pragma once

#include <array>
#include <bit>
#include <optional>

#include "duomind/geometry/scene.hpp"

namespace duomind {

/// Who holds each named zone.
class ZoneLocks {
 public:
  /// Grants all of the zones or, if another arm holds any, none.
  bool acquire(int arm, ZoneMask zones) {
    if ((zones & held_by_others(arm)) != 0) return false;
    held_[arm] |= zones;
    taken_ |= zones;
    return true;
  }

  /// Frees the arm's other zones. Only leaving frees a zone: no cancellation, fault or lapse does.
  void keep_only(int arm, ZoneMask occupied) {
    taken_ &= ~(held_[arm] & ~occupied);
    held_[arm] &= occupied;
  }

  [[nodiscard]] ZoneMask held(int arm) const { return held_[arm]; }
  [[nodiscard]] ZoneMask held_by_others(int arm) const { return taken_ & ~held_[arm]; }
  [[nodiscard]] std::optional<int> holder(int zone) const {
    for (int arm = 0; arm < kMaxArms && (taken_ & bit(zone)) != 0; ++arm) {
      if ((held_[arm] & bit(zone)) != 0) return arm;
    }
    return std::nullopt;
  }

 private:
  std::array<ZoneMask, kMaxArms> held_{};
  ZoneMask taken_ = 0;
};

}  // namespace duomind
