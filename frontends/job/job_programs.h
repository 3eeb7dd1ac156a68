#pragma once

#include "frontends/api/graph.h"
#include "runtime/plan/holding.h"

namespace fleet::frontend {

/// The minimized programs of one job, such as the two of a GAN. Every process numbers them in the
/// order of their `minimize`. They share the variables that have the same name.
class JobPrograms {
 public:
  struct Entry {
    std::weak_ptr<Graph> graph;
    Distribution distribution;
    std::string place;  ///< The user's line of the `minimize`.
  };

  explicit JobPrograms(Entry first) : entries_{std::move(first)} {}

  /// Whether a job that has `graph` can have no other program.
  [[nodiscard]] static bool needsOwnJob(Graph &graph);
  /// Whether one startup program initialises both `graph` and one of these programs.
  [[nodiscard]] bool sharesStartupWith(const Graph &graph) const;
  /// Adds a program, or notes another `minimize` of one. Throws a CompileError if the programs
  /// cannot be in one job.
  void add(const Entry &entry);

  [[nodiscard]] int size() const { return static_cast<int>(entries_.size()); }
  /// Throws if a later job has replaced this one.
  [[nodiscard]] std::shared_ptr<Graph> at(int number) const;
  [[nodiscard]] std::vector<std::shared_ptr<Graph>> all() const;
  [[nodiscard]] std::vector<std::string> places() const;

  // These three cover all the programs, and list a shared variable once.
  [[nodiscard]] plan::Job describe() const;
  [[nodiscard]] plan::Holdings holdings(int devices = 1) const;
  [[nodiscard]] std::vector<std::string> modelVariables(int rank) const;

 private:
  /// A parameter that two programs update on different servers, or in different ways.
  [[nodiscard]] std::optional<std::string> findMisplaced() const;
  void requireOneJob() const;
  /// Throws if a trainer would use its own copy of a variable in place of that of the servers.
  void requireFreshCopies() const;

  std::vector<Entry> entries_;
};

}  // namespace fleet::frontend
