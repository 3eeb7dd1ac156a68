#pragma once

#include <map>

#include "fleet/scope.h"
#include "runtime/distributed/cluster/message.h"
#include "runtime/tables/row_store.h"

namespace fleet::runtime {

/// The variables and hash tables of one process, as saving and loading see them. A request may come
/// from a peer, so nothing in it is trusted.
class VariableStore {
 public:
  /// Returns the reply, without a ticket, to a message that holds a protocol::VariableRequest.
  /// Throws rather than read more than `mostBytes` of rows.
  [[nodiscard]] Message serve(Scope scope, const MessageView &message, std::size_t mostBytes);

 private:
  /// A hash of each row, by rising id.
  using Digest = std::vector<std::pair<std::int64_t, std::uint64_t>>;
  struct Exports {
    Digest last, listed;
  };

  [[nodiscard]] Message serveRows(RowStore &rows, const MessageView &message,
                                  std::size_t mostBytes);
  [[nodiscard]] std::vector<std::int64_t> listChanged(RowStore &rows, const std::string &name);
  void assign(const Tensor &variable, const MessageView &message);

  /// How often each trainer has assigned a value, by the hash of the variable's name and the value.
  std::map<std::uint64_t, std::map<int, std::int64_t>> assignments_;
  std::map<std::string, Exports> exports_;
};

}  // namespace fleet::runtime
