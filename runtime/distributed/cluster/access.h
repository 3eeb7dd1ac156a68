#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "fleet/role_maker.h"

namespace fleet::runtime {

/// The texts of three PEM files.
struct Tls {
  std::string certificate;
  std::string key;
  std::string authority;
};

/// What a process needs to be let into its job.
struct Access {
  /// The job's secret. The token may be empty only if all endpoints are on loopback.
  std::string token;
  std::optional<Tls> tls;
};

/// Reads FLEET_JOB_TOKEN, and the files that FLEET_TLS_CERT, FLEET_TLS_KEY and FLEET_TLS_CA name.
/// Throws an Error that names a variable that is missing or of no use.
[[nodiscard]] Access accessFromEnvironment(const Environment &environment);

/// Bytes that nobody can predict.
[[nodiscard]] std::string makeNonce();

/// sign() returns the HMAC-SHA256 of `text`. isSigned() compares a signature with it in constant
/// time.
[[nodiscard]] std::string sign(const std::string &token, std::string_view text);
[[nodiscard]] bool isSigned(const std::string &token, std::string_view text,
                            std::string_view signature);

}  // namespace fleet::runtime
