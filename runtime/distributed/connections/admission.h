#pragma once

// Opens the TCP connections of a group, on which both ends have proved the job's token.
//
// A caller sends its rank and a signature, and the listener answers with another. Both cover the
// listener's invitation, which is new for each group and travels through the control service.

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "runtime/base/descriptor.h"

namespace fleet::runtime {

/// A function that runs now and then during a wait, and throws to end the wait.
using Check = std::function<void()>;

/// The port on which one member accepts the others. A caller that fails to authenticate is sent
/// nothing, and takes no member's place.
class MemberListener {
 public:
  /// Listens on the local `host`, on a port that the system picks.
  MemberListener(const std::string &host, std::string token);

  /// What a member needs to call this one: the endpoint, a space and a nonce.
  [[nodiscard]] const std::string &invitation() const { return invitation_; }

  /// Waits for the members from rank `begin` up to `end`, and returns their sockets by rank.
  [[nodiscard]] std::map<int, Descriptor> admit(int begin, int end, const Check &check);

 private:
  Descriptor socket_;
  std::string token_;
  std::string invitation_;
};

/// Connects as member `rank` to the listener that made `invitation`. Returns nothing if the
/// listener cannot be reached, and throws if whoever answers does not know the token.
[[nodiscard]] std::optional<Descriptor> callMember(const std::string &invitation, int rank,
                                                   const std::string &token, const Check &check);

}  // namespace fleet::runtime
