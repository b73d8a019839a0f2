// Batches of points and rays, for the geometric queries.
#pragma once

#include <string>

#include "arrays.hpp"
#include "common/parallel.hpp"
#include "duomind/common/errors.hpp"

namespace duomind::bindings {

/// An argument of shape (3,) or (N, 3). A single vector stands for every row.
class Vectors {
 public:
  Vectors(py::handle value, const char* name) : values_(Doubles::one_or_batch(value, name, {3})) {}

  [[nodiscard]] py::ssize_t count() const { return values_.count(); }
  [[nodiscard]] bool batched() const { return values_.batched(); }
  Eigen::Vector3d operator[](py::ssize_t row) const {
    return Eigen::Vector3d(values_.data() + (batched() ? 3 * row : 0));
  }

 private:
  Doubles values_;
};

/// Vectors of any length but zero, which are read as unit vectors.
class Directions : Vectors {
 public:
  Directions(py::handle value, const char* name) : Vectors(value, name) {
    for (py::ssize_t row = 0; row < count(); ++row) {
      if (Vectors::operator[](row).squaredNorm() == 0) throw InputError(std::string(name) + " cannot be zero");
    }
  }

  using Vectors::batched, Vectors::count;
  [[nodiscard]] Eigen::Vector3d unit(py::ssize_t row) const { return (*this)[row].normalized(); }
};

class Rays {
 public:
  Rays(py::handle origins, py::handle directions)
      : origins_(origins, "origins"), directions_(directions, "directions") {
    if (origins_.batched() && directions_.batched() && origins_.count() != directions_.count()) {
      throw InputError("origins and directions must be as many, or one of them a single vector");
    }
  }

  [[nodiscard]] py::ssize_t count() const { return origins_.batched() ? origins_.count() : directions_.count(); }
  [[nodiscard]] Eigen::Vector3d origin(py::ssize_t row) const { return origins_[row]; }
  [[nodiscard]] Eigen::Vector3d direction(py::ssize_t row) const { return directions_.unit(row); }

 private:
  Vectors origins_;
  Directions directions_;
};

inline void store(const Eigen::Vector3d& vector, const NewArray<double>& rows, py::ssize_t row) {
  std::copy_n(vector.data(), 3, rows.data + 3 * row);
}

/// Calls `work(row)` for each row. A long batch lets go of the GIL, and is shared among threads.
template <class Work>
void for_each_row(py::ssize_t count, const Work& work) {
  constexpr py::ssize_t kGrain = 1024;
  const auto run = [&](std::size_t first, std::size_t end) {
    for (std::size_t row = first; row < end; ++row) work(static_cast<py::ssize_t>(row));
  };
  if (count <= kGrain) return run(0, count);
  const py::gil_scoped_release released;
  parallel_for(count, kGrain, run);
}

}  // namespace duomind::bindings
