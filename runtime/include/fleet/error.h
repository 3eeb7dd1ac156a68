#pragma once

#include <stdexcept>

namespace fleet {

/// Everything that Fleet throws. The message names the cause and the place.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A program that is malformed, or that does not fit its strategy.
class CompileError : public Error {
 public:
  using Error::Error;
};

/// A variable of the wrong element type, given to a layer.
class DTypeError : public CompileError {
 public:
  using CompileError::CompileError;
};

}  // namespace fleet
