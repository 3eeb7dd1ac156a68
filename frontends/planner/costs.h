#pragma once

// The seconds that one step of a plan takes on a cluster.

#include <filesystem>

#include "frontends/planner/cluster.pb.h"
#include "runtime/core/binding.h"

namespace fleet::planner {

/// Reads the description of a cluster. An empty path gives the defaults. Throws an Error that names
/// the line or the field at fault.
[[nodiscard]] proto::Cluster readCluster(const std::filesystem::path &file);

/// Which of a device's rates bounds a step.
enum class Work : std::uint8_t { Product, Winograd, Attention, Memory };
[[nodiscard]] Work workOf(const plan::Step &step);

[[nodiscard]] double computeSeconds(const plan::Step &step, const runtime::Sizes &sizes,
                                    const proto::Device &device);

[[nodiscard]] double messageSeconds(const proto::Link &link, double bytes);

/// The links among the trainers of an axis.
class Neighbours {
 public:
  Neighbours(const proto::Cluster &cluster, int size, int stride);

  [[nodiscard]] bool shareHost() const { return hosts_ == 1; }
  /// In these four functions, `bytes` is the size of the whole result.
  [[nodiscard]] double gatherSeconds(double bytes) const;
  [[nodiscard]] double scatterSeconds(double bytes) const;
  [[nodiscard]] double allReduceSeconds(double bytes) const { return 2 * gatherSeconds(bytes); }
  [[nodiscard]] double handOverSeconds(double bytes) const;

 private:
  const proto::Cluster &cluster_;
  int size_, perHost_, together_, hosts_;
};

}  // namespace fleet::planner
