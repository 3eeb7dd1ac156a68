#pragma once

#include "runtime/distributed/roles/process_id.h"
#include "runtime/plan/holding.h"
#include "runtime/server/server_client.h"
#include "runtime/server/variable_store.h"

namespace fleet::runtime {

/// A job's variables by their whole names, wherever their parts are. The values of other processes
/// travel, so no server ever opens a path that a peer has named.
class WholeState {
 public:
  /// `scope` and `store` belong to the process `self`. Without a `client`, only the parts of `self`
  /// count.
  WholeState(const plan::Holdings &holdings, ProcessId self, Scope scope, VariableStore &store,
             ServerClient *client);

  /// One holding of each variable, in the program's order.
  [[nodiscard]] const plan::Holdings &variables() const { return variables_; }

  /// Whether a part that counts has some of these elements of a variable.
  [[nodiscard]] bool hasAnyOf(const std::string &name, std::int64_t first,
                              std::int64_t count) const;

  void read(const std::string &name, std::int64_t first, const Tensor &part);
  void write(const std::string &name, std::int64_t first, const Tensor &part);
  /// Writes all of a variable that servers hold, as protocol::VariableRequest::assign does.
  void assign(const std::string &name, const Tensor &value);

  // The next six functions are for embeddings and the columns of hash tables.
  [[nodiscard]] Tensor readRows(const std::string &name, Ids ids);
  /// Throws if a hash table then has fewer rows than it was given since it was cleared.
  void writeRows(const std::string &name, Ids ids, const Tensor &rows);
  /// The ids of all rows, in rising order.
  [[nodiscard]] std::vector<std::int64_t> listRows(const std::string &name);
  /// The ids of the rows that differ from the last export, in rising order.
  [[nodiscard]] std::vector<std::int64_t> listChanged(const std::string &name);
  /// Makes the rows, as listChanged() last saw them, the last export.
  void markExported(const std::string &name);
  /// Drops the rows of a hash table.
  void clear(const std::string &name);

 private:
  /// Has the holder of `part` serve a protocol::VariableRequest, which need not name the part.
  Message call(const plan::Holding &part, MessageView &request);
  /// The ids with which all parts of a variable answer `request`.
  [[nodiscard]] std::vector<std::int64_t> collectIds(const std::string &name, MessageView &request);
  /// Calls `visit` with the rows that a part has: their positions in `ids`, and its ids for them.
  void forRows(const std::string &name, Ids ids,
               const std::function<void(const plan::Holding &, const std::vector<std::size_t> &,
                                        Ids)> &visit);

  ProcessId self_;
  Scope scope_;
  VariableStore &store_;
  ServerClient *client_;
  plan::Holdings variables_;
  std::map<std::string, plan::Holdings> parts_;
  std::map<const plan::Holding *, std::int64_t> given_;
};

}  // namespace fleet::runtime
