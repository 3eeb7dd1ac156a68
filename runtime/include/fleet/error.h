#pragma once

#include <stdexcept>

namespace fleet {

/// The base class of every exception that Fleet throws. The message names the cause and the place.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Thrown for a program that is malformed, or that does not fit its strategy.
class CompileError : public Error {
 public:
  using Error::Error;
};

/// Thrown when a layer is given a variable of the wrong element type.
class DTypeError : public CompileError {
 public:
  using CompileError::CompileError;
};

}  // namespace fleet
