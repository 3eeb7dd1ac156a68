#pragma once

// What a step of a plan becomes once the sizes are known.

#include <array>
#include <functional>
#include <optional>
#include <vector>

#include "fleet/scope.h"
#include "runtime/base/divide_up.h"
#include "runtime/base/fail.h"
#include "runtime/core/attention.h"
#include "runtime/core/cumulation.h"
#include "runtime/plan/plan.pb.h"

namespace fleet::runtime {

using Steps = google::protobuf::RepeatedPtrField<plan::Step>;
using Operands = google::protobuf::RepeatedPtrField<plan::Operand>;

/// The sizes that the feeds give, by their numbers in the plan.
class OpenSizes {
 public:
  /// Each size is `usual` until it is set.
  explicit OpenSizes(std::int64_t usual = 1) : usual_(usual) {}

  [[nodiscard]] std::int64_t of(plan::Dim dim) const;
  void set(plan::Dim dim, std::int64_t size);

  friend bool operator==(const OpenSizes &, const OpenSizes &) = default;

 private:
  std::int64_t usual_;
  std::vector<std::int64_t> sizes_;
};

/// The values of the plan's run-time dimensions.
struct Sizes {
  std::int64_t batch = 0;
  std::int64_t globalBatch = 0;
  std::int64_t batchOffset = 0;
  OpenSizes open = OpenSizes();
  std::int64_t rank = 0;

  [[nodiscard]] std::int64_t of(plan::Dim dim) const;
  [[nodiscard]] std::int64_t of(const plan::Extent &extent) const;
  [[nodiscard]] Shape of(const plan::Operand &operand) const;

  friend bool operator==(const Sizes &, const Sizes &) = default;
};

/// Random numbers are drawn as if every sequence were this long.
constexpr std::int64_t kLongest = std::int64_t{1} << 20;

[[nodiscard]] DType toDType(plan::DType dtype);
[[nodiscard]] std::size_t elementBytes(plan::DType dtype);

/// Whether the extent, or one of the operand's, depends on `dim`.
[[nodiscard]] bool uses(const plan::Extent &extent, plan::Dim dim);
[[nodiscard]] bool uses(const plan::Operand &operand, plan::Dim dim);

/// The size that a feed gives in this dimension of its shape, if it gives one.
[[nodiscard]] std::optional<plan::Dim> openSizeOf(const plan::Extent &extent);

/// Whether `test` holds for one of the steps, or for one inside them.
[[nodiscard]] bool anyStep(const Steps &steps, const std::function<bool(const plan::Step &)> &test);

/// Whether the step only decides which other steps run, or how often.
[[nodiscard]] inline bool directsSteps(const plan::Step &step) {
  return step.has_branch() || step.has_loop();
}

/// Whether `function` runs its loops in a step of these sizes. Without samples, a condition that
/// waits for their sum to grow would hold for ever.
[[nodiscard]] bool runsLoops(const plan::Function &function, const Sizes &sizes);

/// Whether one of the steps, or one inside them, writes to a buffer.
[[nodiscard]] bool writes(const Steps &steps, std::uint32_t buffer);

/// Whether the step, or one inside it, needs other processes.
[[nodiscard]] bool communicates(const plan::Step &step);

/// Whether the step is a sort, a segment or a running sum.
[[nodiscard]] inline bool worksAlongAxis(const plan::Step &step) {
  return step.has_sort() || step.has_segment() || step.has_cumulate();
}

/// An operand in memory.
struct View {
  std::span<std::byte> bytes;
  Shape shape;

  template <typename T>
  [[nodiscard]] std::span<T> as() const {
    return {reinterpret_cast<T *>(bytes.data()), bytes.size() / sizeof(T)};
  }
  [[nodiscard]] AroundDim around(std::size_t dim) const;
};

/// Where the buffers of a function are, in a step of these sizes.
struct Placement {
  Sizes sizes;
  std::vector<std::byte *> buffers;

  [[nodiscard]] View viewOf(const plan::Operand &operand) const;
  [[nodiscard]] std::vector<View> viewsOf(const Operands &operands) const;
};

/// A step, and where the buffers are when it runs.
struct Placed {
  const plan::Step *step;
  std::shared_ptr<const Placement> placement;
};

/// Where the windows of a scan are once it has done some positions.
[[nodiscard]] Placement placeScan(const plan::Scan &scan, const Placement &placement,
                                  std::int64_t done);

/// The steps in the order in which they run: each scan gives its body once for each position, and a
/// step of micro-batches gives its passes once for each micro-batch. A scan of more than
/// `mostPositions` stays one step.
[[nodiscard]] std::vector<Placed> unroll(Steps::const_iterator begin, Steps::const_iterator end,
                                         const Placement &placement,
                                         std::int64_t mostPositions = INT64_MAX);

/// Memory that each step may use while it runs. Steps reserve when they are bound, and ask for the
/// address when they run.
class Scratch {
 public:
  static constexpr std::size_t kAlignment = 64;

  static std::size_t align(std::size_t bytes) {
    return (bytes + kAlignment - 1) / kAlignment * kAlignment;
  }

  void reserve(std::size_t bytes);
  [[nodiscard]] std::byte *data() const { return memory_.bytes().data(); }
  [[nodiscard]] std::size_t size() const { return memory_.bytes().size(); }

 private:
  Tensor memory_;
};

/// The operands of a step that is an attention, or its gradient.
[[nodiscard]] AttentionTask describeAttention(const plan::Attention &attention, const Sizes &sizes,
                                              std::span<const View> inputs,
                                              std::span<const View> outputs);

class ThreadTeam;

struct BoundStep {
  const plan::Step &step;
  Sizes sizes;
  std::vector<View> inputs;
  std::vector<View> outputs;
  Scratch &scratch;
  ThreadTeam *team = nullptr;  ///< For the steps that compute on the CPU.
  Scope *scope = nullptr;      ///< For the steps on tables.
};

class Cluster;
class DeviceGroup;
class Group;
class Messenger;

/// A device's own connections to the job's other devices, which all its functions share.
class DeviceLink {
 public:
  virtual ~DeviceLink() = default;

  /// Waits for the collectives that have been started. Throws if one has failed.
  virtual void drain() = 0;
  /// The bytes that this device has sent, counted as Group::bytesSent() counts them.
  [[nodiscard]] virtual std::int64_t bytesSent() const = 0;
};

/// The link of each device. A back end fills an entry when it first needs one.
using DeviceLinks = std::vector<std::unique_ptr<DeviceLink>>;

/// The rest of the job, as a step sees it.
struct Peers {
  Cluster *cluster = nullptr;
  Group *group = nullptr;                 ///< For collectives.
  Messenger *messenger = nullptr;         ///< For messages.
  DeviceGroup *devices = nullptr;         ///< The devices of this process, if it has several.
  std::span<const std::int64_t> batches;  ///< Each trainer's samples. Servers do not know them.
  std::span<const std::int64_t> deviceBatches;  ///< The samples of each device of this process.
  std::unique_ptr<DeviceLink> *link = nullptr;
};

/// One of the connections of Peers. Throws if it is null.
template <typename T>
T &require(T *connection) {
  if (connection == nullptr) fail("the program communicates, but this process is in no job");
  return *connection;
}

/// Runs a bound step, without allocating or looking anything up.
using Action = std::function<void(const Peers &)>;

}  // namespace fleet::runtime
