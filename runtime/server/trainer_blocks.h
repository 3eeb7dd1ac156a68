#pragma once

#include "runtime/server/geo_table.h"

namespace fleet::runtime {

/// An asynchronous trainer's copies of the servers' blocks. This class and GeoTable have all that
/// such a trainer computes outside its plan: geo's deltas, and the use of a server's answer.
class TrainerBlocks {
 public:
  /// Geo's deltas for one server. The parts of the message point into the vectors.
  struct Deltas {
    MessageView message;
    std::vector<std::vector<float>> values;
    std::vector<std::vector<std::int64_t>> ids;
  };
  /// What becomes of the changes that a trainer under geo has not sent.
  enum class Unsent : std::uint8_t { Keep, Drop };

  explicit TrainerBlocks(const plan::Job &job) : job_(job) {}

  [[nodiscard]] bool isGeo() const { return job_.async().geo_steps() > 0; }

  /// Makes the trainer's own copy of a table, for geo.
  std::shared_ptr<RowStore> addGeoTable(std::shared_ptr<ServerClient> client,
                                        const plan::MakeTable &spec);
  /// The startup program has filled `scope` with the servers' values.
  void start(const Scope &scope);
  /// The scopes of the trainer's devices.
  void setScopes(std::span<const Scope> scopes) { scopes_.assign(scopes.begin(), scopes.end()); }
  /// As GeoTable::countSteps().
  void countSteps(int change);

  /// Geo's deltas since the last call, by server.
  [[nodiscard]] std::vector<Deltas> takeDeltas();
  /// Brings the dense blocks of a protocol::Applied into the scope of each device.
  void applyAnswer(int server, const Message &answer, Unsent unsent);
  /// Makes the rows of geo's tables those of the servers.
  void dropUnsentRows();

 private:
  const plan::Job &job_;
  std::vector<Scope> scopes_;
  std::vector<std::vector<float>> old_;  ///< Geo's view of the servers' dense values, by block.
  std::map<std::string, std::shared_ptr<GeoTable>> geoTables_;
};

}  // namespace fleet::runtime
