#pragma once

#include <stdexcept>

namespace duomind {

/// The base of all our errors. Set-up throws these; the tick never throws.
struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
  /// The name of the matching Python class.
  [[nodiscard]] virtual const char* kind() const noexcept = 0;
};

struct InputError : Error {
  using Error::Error;
  [[nodiscard]] const char* kind() const noexcept override { return "InputError"; }
};

struct TransformError : Error {
  using Error::Error;
  [[nodiscard]] const char* kind() const noexcept override { return "TransformError"; }
};

struct StaleTransformError : TransformError {
  using TransformError::TransformError;
  [[nodiscard]] const char* kind() const noexcept override { return "StaleTransformError"; }
};

}  // namespace duomind
