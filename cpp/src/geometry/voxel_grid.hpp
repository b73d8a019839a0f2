// Voxels by index, and in groups that lie together.
#pragma once

#include <algorithm>
#include <cstdint>

#include "duomind/geometry/point_cloud.hpp"

namespace duomind {

/// A hash table with open addressing. It is asked once for each point, which a table of linked nodes is too slow for.
class VoxelGrid {
 public:
  /// A new one has no points. The reference lasts until the next call.
  Voxel& operator[](const Voxel::Index& index) {
    if (2 * voxels_.size() >= slots_.size()) grow();
    int& slot = slots_[slot_of(index)];
    if (slot == kFree) {
      slot = static_cast<int>(voxels_.size());
      voxels_.push_back({index});
    }
    return voxels_[slot];
  }
  [[nodiscard]] int points_in(const Voxel::Index& index) const {
    const int slot = slots_[slot_of(index)];
    return slot == kFree ? 0 : voxels_[slot].points;
  }
  [[nodiscard]] std::size_t size() const { return voxels_.size(); }
  /// In the order in which they were first asked for.
  [[nodiscard]] std::vector<Voxel> take() && { return std::move(voxels_); }

 private:
  static constexpr int kFree = -1;

  [[nodiscard]] std::size_t slot_of(const Voxel::Index& index) const {
    std::uint64_t hash = 0;
    for (const int coordinate : index) hash = (hash + static_cast<std::uint32_t>(coordinate)) * 0x9E3779B97F4A7C15U;
    const auto differs = [&](const Voxel::Index& other) {
      return ((other[0] ^ index[0]) | (other[1] ^ index[1]) | (other[2] ^ index[2])) != 0;
    };
    std::size_t slot = hash >> (64 - bits_);
    while (slots_[slot] != kFree && differs(voxels_[slots_[slot]].index)) slot = (slot + 1) & (slots_.size() - 1);
    return slot;
  }

  void grow() {
    bits_ += 2;
    slots_.assign(std::size_t{1} << bits_, kFree);
    for (int slot = 0; slot < std::ssize(voxels_); ++slot) slots_[slot_of(voxels_[slot].index)] = slot;
  }

  int bits_ = 12;
  std::vector<int> slots_ = std::vector<int>(std::size_t{1} << bits_, kFree);
  std::vector<Voxel> voxels_;
};

/// At least one voxel, and the box of indices around them.
class VoxelGroup {
 public:
  explicit VoxelGroup(std::span<Voxel> voxels) : voxels_(voxels), low_(voxels[0].index), high_(low_) {
    for (const Voxel& voxel : voxels) {
      for (int axis = 0; axis < 3; ++axis) {
        low_[axis] = std::min(low_[axis], voxel.index[axis]);
        high_[axis] = std::max(high_[axis], voxel.index[axis]);
      }
    }
  }

  [[nodiscard]] bool fills_box() const { return length(0) * length(1) * length(2) == std::ssize(voxels_); }
  [[nodiscard]] AlignedBox box(float side) const {
    return {scaled(Voxel{low_}.corner(), side), scaled(Voxel{high_}.corner() + Vec3<float>{1, 1, 1}, side)};
  }
  /// Reorders two or more voxels into the halves of the box's longest side. Neither is empty.
  [[nodiscard]] std::array<std::span<Voxel>, 2> split() const {
    const int axis = std::ranges::max({0, 1, 2}, {}, [&](int one) { return length(one); });
    const std::int64_t middle = low_[axis] + length(axis) / 2;
    const auto upper = std::ranges::partition(voxels_, [&](const Voxel& voxel) { return voxel.index[axis] < middle; });
    return {voxels_.first(voxels_.size() - upper.size()), voxels_.last(upper.size())};
  }

 private:
  [[nodiscard]] std::int64_t length(int axis) const { return std::int64_t{high_[axis]} - low_[axis] + 1; }

  std::span<Voxel> voxels_;
  Voxel::Index low_, high_;
};

}  // namespace duomind
