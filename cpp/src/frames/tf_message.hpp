#pragma once

#include <limits>
#include <string_view>
#include <vector>

#include "duomind/frames/transform.hpp"

namespace duomind {

/// Stands for a stamp whose nanosec is a whole second or more.
inline constexpr Stamp kMalformedStamp = std::numeric_limits<Stamp>::min();

/// Decodes one tf2_msgs/TFMessage from plain CDR of either byte order, encapsulation header included.
/// The names point into `cdr`. Throws InputError if the layout is wrong; the values are not judged here.
std::vector<StampedTransform> decode_tf_message(std::string_view cdr);

}  // namespace duomind
