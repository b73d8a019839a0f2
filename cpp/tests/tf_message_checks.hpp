// What the mutation test and the fuzzer share.
#pragma once

#include <cmath>
#include <string>
#include <vector>

#include "duomind/common/errors.hpp"
#include "duomind/frames/transform_cache.hpp"
#include "frames/transform_math.hpp"

namespace duomind::testing {

/// A TFMessage in this machine's byte order, which must be little-endian.
inline std::string encode_tf_message(const std::vector<StampedTransform>& transforms) {
  std::string body;
  const auto put = [&](auto value) {
    body.append((sizeof value - body.size() % sizeof value) % sizeof value, '\0');
    body.append(reinterpret_cast<const char*>(&value), sizeof value);
  };
  put(static_cast<std::uint32_t>(transforms.size()));
  for (const auto& [parent, child, stamp, X_parent_child] : transforms) {
    put(static_cast<std::int32_t>(stamp / 1'000'000'000));
    put(static_cast<std::uint32_t>(stamp % 1'000'000'000));
    for (const std::string_view name : {parent, child}) {
      put(static_cast<std::uint32_t>(name.size() + 1));
      body.append(name).push_back('\0');
    }
    const auto& [p, q] = X_parent_child;
    for (const double value : {p.x, p.y, p.z, q.x, q.y, q.z, q.w}) put(value);
  }
  return std::string("\0\1\0\0", 4) + body;
}

/// Small limits, so that a few messages reach them.
inline constexpr TransformCacheOptions kTightLimits{.max_samples = 20, .max_frames = 12};

/// All that a reader can see, as bytes. Clears `is_sound` if any pose is not rigid.
inline std::string observe(const TransformCache& cache, bool& is_sound) {
  const std::vector<std::string> frames = cache.frames();
  const Stamp newest = cache.newest_stamp().value_or(0);
  std::string seen = std::to_string(cache.epoch()) + " " + std::to_string(newest);
  for (const std::string& frame : frames) {
    seen += frame;
    try {
      const Transform X = cache.lookup(frames.front(), frame, {.stamp = newest - 1, .max_age = INFINITY});
      is_sound = is_sound && std::abs(dot(X.rotation, X.rotation) - 1) < 1e-9 &&
                 std::isfinite(X.translation.x + X.translation.y + X.translation.z);
      seen.append(reinterpret_cast<const char*>(&X), sizeof X);
    } catch (const TransformError& error) {
      seen += error.what();
    }
  }
  return seen;
}

enum class Outcome : std::uint8_t { kStored, kRefused, kBroken };

/// Broken if a message that cannot be decoded left a trace, or any message gives a pose that is not rigid.
inline Outcome try_ingest(TransformCache& cache, std::string_view cdr, bool is_static) {
  // An exact copy lets AddressSanitizer see a read of even one byte too many.
  const std::vector<char> exact(cdr.begin(), cdr.end());
  bool is_sound = true;
  const std::string before = observe(cache, is_sound);
  try {
    cache.ingest({exact.data(), exact.size()}, is_static);
  } catch (const InputError& error) {
    const bool is_unchanged = observe(cache, is_sound) == before;
    const bool is_malformed = std::string_view(error.what()).starts_with("malformed TFMessage");
    return is_sound && (is_unchanged || !is_malformed) ? Outcome::kRefused : Outcome::kBroken;
  }
  observe(cache, is_sound);
  return is_sound ? Outcome::kStored : Outcome::kBroken;
}

}  // namespace duomind::testing
