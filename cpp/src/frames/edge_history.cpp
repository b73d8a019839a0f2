#include "duomind/frames/edge_history.hpp"

#include <algorithm>

namespace duomind {

std::size_t EdgeHistory::index_at(Stamp stamp) const {
  if (stamp >= newest_stamp_) return size_ - 1;
  const Stamp oldest = oldest_stamp();
  if (stamp <= oldest) return 0;

  // Publishers keep a steady rate, so a proportional guess is right or close. Widen around it, then halve.
  const double share = static_cast<double>(stamp - oldest) / static_cast<double>(newest_stamp_ - oldest);
  std::size_t low = std::min(static_cast<std::size_t>(share * static_cast<double>(size_ - 1)), size_ - 2);
  std::size_t high = low + 1;
  for (std::size_t stride = 1; (*this)[low].stamp > stamp; stride *= 2) {
    high = low;
    low -= std::min(stride, low);
  }
  for (std::size_t stride = 1; (*this)[high].stamp <= stamp; stride *= 2) {
    low = high;
    high = std::min(high + stride, size_ - 1);
  }
  while (high - low > 1) {
    const std::size_t middle = (low + high) / 2;
    ((*this)[middle].stamp <= stamp ? low : high) = middle;
  }
  return low;
}

void EdgeHistory::insert(const EdgeSample& sample, Stamp span, std::size_t most) {
  reparented_ = reparented_ || (!empty() && sample.parent != parent_);
  std::size_t place = size_;
  if (empty() || sample.stamp >= newest_stamp_) {
    place -= !empty() && sample.stamp == newest_stamp_ ? 1 : 0;
    newest_stamp_ = sample.stamp;
    parent_ = sample.parent;
  } else {
    place = index_at(sample.stamp);
    place += slot(place).stamp < sample.stamp ? 1 : 0;
  }

  if (place == size_ || slot(place).stamp != sample.stamp) {
    if (size_ == most) {
      if (place == 0) return;
      drop_oldest();
      --place;
    }
    if (size_ == ring_.size()) grow();
    for (std::size_t index = size_++; index > place; --index) slot(index) = slot(index - 1);
  }
  slot(place) = sample;
  // The sample just outside the span stays, so that every time inside it lies between two samples.
  while (size_ > 1 && newest_stamp_ - slot(1).stamp >= span) drop_oldest();
  // A message touches many rings once each, which the processor cannot foresee.
  __builtin_prefetch(&slot(size_ + 1));
}

void EdgeHistory::drop_oldest() {
  first_ = (first_ + 1) & mask_;
  --size_;
}

void EdgeHistory::grow() {
  std::rotate(ring_.begin(), ring_.begin() + static_cast<std::ptrdiff_t>(first_), ring_.end());
  ring_.resize(std::max<std::size_t>(1, 2 * ring_.size()));
  first_ = 0;
  mask_ = ring_.size() - 1;
}

}  // namespace duomind
