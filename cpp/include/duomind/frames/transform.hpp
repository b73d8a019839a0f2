#pragma once

#include <string_view>

#include "duomind/common/time.hpp"

namespace duomind {

struct Quaternion {
  double x = 0, y = 0, z = 0, w = 1;
};

struct Translation {
  double x = 0, y = 0, z = 0;
};

/// A frame's pose in its parent, in the form that /tf carries.
struct Transform {
  Translation translation;
  Quaternion rotation;
};

/// One report of one edge. The names belong to the caller.
struct StampedTransform {
  std::string_view parent, child;
  Stamp stamp = 0;
  Transform X_parent_child;
};

}  // namespace duomind
