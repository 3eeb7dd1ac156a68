#include "runtime/checkpoint/restore.h"

#include <cstring>
#include <list>
#include <set>

#include "runtime/checkpoint/checksum.h"
#include "runtime/data/files/safetensors_stream.h"
#include "runtime/saving/model_file.h"
#include "runtime/tables/hash_table.h"
#include "runtime/tables/shards.h"
#include "runtime/tables/steps.h"

namespace fleet::checkpoint {
namespace {

using plan::Holding;
using Bytes = std::span<std::byte>;

constexpr std::int64_t kPageElements = std::int64_t{1} << 20;

template <typename T>
Bytes bytesOf(std::vector<T> &values) {
  return std::as_writable_bytes(std::span(values));
}

bool isOfModel(const Holding &holding) { return holding.kind() != Holding::STATE; }

/// Describes a holding's type, which is equal for all holdings of one variable. A hash table's
/// number of rows means nothing.
std::string typeOf(const Holding &holding) {
  if (isHashed(holding) && holding.shape_size() == 2)
    return fmt::format("an is_distributed table of width {}", holding.shape(1));
  return fmt::format("{} {}", to_string(runtime::toDType(holding.dtype())),
                     to_string(Shape(holding.shape().begin(), holding.shape().end())));
}

/// The shards of a checkpoint. Each is checked whole when it is first needed.
class Files {
 public:
  Files(Store &store, std::int64_t step) : store_(store), step_(step) {}

  SafetensorsReader &of(const Shard &shard) {
    const std::string name = fileOf(shard);
    if (const auto found = open_.find(name); found != open_.end()) return found->second;
    const std::filesystem::path file = store_.fetch(step_, name);
    if (file.empty()) {
      fail(
          "the shard {} is missing here: {} wrote it on {}; copy it, or remove {} to use an "
          "earlier checkpoint",
          store_.locate(step_, name), authorOf(shard).str(), shard.host(), store_.locate(step_));
    }
    verify(shard, file);
    return open_.try_emplace(name, file).first->second;
  }

 private:
  void verify(const Shard &shard, const std::filesystem::path &file) const {
    std::ifstream in(file, std::ios::binary);
    std::vector<char> page(std::size_t{256} << 10);
    Checksum checksum;
    while (in.read(page.data(), std::ssize(page)).gcount() > 0)
      checksum.add(bytesOf(page).first(in.gcount()));
    const std::string name = store_.locate(step_, fileOf(shard));
    if (!in.eof()) fail("cannot read {}: {}", name, std::strerror(errno));
    if (checksum.bytes() == shard.bytes() && checksum.value() == shard.checksum()) return;
    fail("the shard {} is damaged: {}; remove {} to use an earlier checkpoint", name,
         checksum.bytes() == shard.bytes()
             ? "its checksum does not match"
             : fmt::format("it has {} bytes, not {}", checksum.bytes(), shard.bytes()),
         store_.locate(step_));
  }

  Store &store_;
  std::int64_t step_;
  std::map<std::string, SafetensorsReader> open_;
};

/// A piece, and where it is.
struct Saved {
  const Shard *shard;
  int device;
  const Holding *holding;
};

class Loader {
 public:
  Loader(const Manifest &manifest, Store &store, Holder &holder, runtime::Group *group,
         bool weightsOnly)
      : manifest_(manifest),
        place_(store.locate(manifest.step())),
        files_(store, manifest.step()),
        holder_(holder),
        group_(group),
        weightsOnly_(weightsOnly),
        isSameJob_(
            !weightsOnly && manifest.fingerprint() == holder.job.fingerprint() &&
            (holder.self.server || manifest.shards(0).devices() == std::ssize(holder.scopes))) {
    keepsWindow_ = !weightsOnly && takesOverWindow();
    for (const Shard &shard : manifest.shards()) {
      trainers_ += shard.server() ? 0 : 1;
      devices_ += shard.server() ? 0 : shard.devices();
      for (const Piece &piece : shard.pieces()) {
        const Holding &holding = piece.holding();
        const Saved saved{&shard, piece.device(), &holding};
        if (isOfWindow(holding) && !keepsWindow_) {
          if (holding.purpose() == Holding::WINDOW_STEPS && !shard.server())
            droppedWindows_.push_back(saved);
        } else if (isGeoState(holding) && !isSameJob_) {
          ignored_.insert(holding.name());
        } else if ((isOfModel(holding) || !weightsOnly) && !isReplacedRate(holding)) {
          saved_[holding.name()].push_back(saved);
        }
      }
    }
  }

  Loaded run() {
    Loaded loaded{.notes = compareVariables()};
    std::map<std::string, std::vector<const Holding *>> tables;
    for (const Holding &holding : holder_.all) {
      if (!holder_.holds(holding) || !saved_.contains(holding.name())) continue;
      if (isHashed(holding)) {
        tables[holding.table()].push_back(&holding);
      } else if (holder_.self.server) {
        assemble(holding, variableOf(holding));
      } else if (holder_.job.has_mesh()) {
        loadPart(holding);
      } else {
        loadOnDevices(holding);
      }
    }
    for (const auto &[name, columns] : tables) loadTable(columns);
    if (holder_.self.server) return loaded;
    for (const Saved &piece : droppedWindows_) {
      const float steps = readShared<float>(*piece.shard, piece.holding->local(), 0, 1)[0];
      if (steps >= 1 && steps < 0x1p31F)
        loaded.droppedSteps = std::max(loaded.droppedSteps, static_cast<std::int64_t>(steps));
    }
    const Shard &base = manifest_.shards(0);
    for (const auto &[name, bytes] : std::map(base.files().begin(), base.files().end())) {
      const std::vector<char> text = readShared<char>(base, kFilePrefix + name, 0, bytes);
      loaded.files[name].assign(text.begin(), text.end());
    }
    return loaded;
  }

 private:
  /// Whether this job adds up a window of gradient merge in the variables that the saved job did.
  [[nodiscard]] bool takesOverWindow() const {
    if (manifest_.has_mesh() || holder_.job.has_mesh()) return isSameJob_;
    std::map<std::string, std::string> saved;
    std::map<std::string, std::string> own;
    const auto note = [](auto &types, const Holding &holding) {
      if (isOfWindow(holding)) types[holding.name()] = typeOf(holding);
    };
    for (const Shard &shard : manifest_.shards()) {
      for (const Piece &piece : shard.pieces()) note(saved, piece.holding());
    }
    for (const Holding &holding : holder_.all) note(own, holding);
    return saved == own;
  }

  /// Whether `saved` is a learning rate for which this job declares another value than the saved
  /// job did.
  [[nodiscard]] bool isReplacedRate(const Holding &saved) const {
    return saved.has_declared() && std::ranges::none_of(holder_.all, [&](const Holding &own) {
             return own.name() == saved.name() && own.declared() == saved.declared();
           });
  }

  [[nodiscard]] bool isNamed(const Holding &holding) const {
    return runtime::beginsWithAny(holding.name(), holder_.fresh.named);
  }

  void requireFreshNames() const {
    for (const std::string &prefix : holder_.fresh.named) {
      const auto begins = [&](const std::string &name) {
        return runtime::beginsWithAny(name, {prefix});
      };
      if (std::ranges::none_of(holder_.all, begins, &Holding::name) &&
          std::ranges::none_of(saved_ | std::views::keys, begins))
        fail("'{}' is to start fresh, but no variable's name begins with that", prefix);
    }
  }

  /// Leaves in `saved_` what this job can use, and returns notes on the variables that only one
  /// side has.
  std::string compareVariables() {
    std::set<std::string> fresh;
    std::map<std::string, std::vector<Saved>> usable;
    const auto refuse = [&](const Holding &holding, const std::string &how) {
      if (!isOfModel(holding) || isNamed(holding) ||
          runtime::beginsWithAny(holding.name(), holder_.fresh.head))
        return;
      fail("the checkpoint {} is of another model: '{}' {}; {}", place_, holding.name(), how,
           weightsOnly_ ? "name what starts fresh, or is left out, in --fresh or `fresh`"
                        : "use another folder, and --warm_start to take the weights that fit");
    };
    requireFreshNames();
    for (const Holding &holding : holder_.all) {
      if ((weightsOnly_ && !isOfModel(holding)) || usable.contains(holding.name())) continue;
      const auto found = saved_.find(holding.name());
      const auto fits = [&](const Saved &piece) {
        return typeOf(*piece.holding) == typeOf(holding) &&
               isGeoState(*piece.holding) == isGeoState(holding);
      };
      if (found != saved_.end() && !isNamed(holding) && std::ranges::all_of(found->second, fits)) {
        usable.insert(saved_.extract(found));
        continue;
      }
      refuse(holding, found == saved_.end()
                          ? "is not in it"
                          : fmt::format("is {} there, but {} here",
                                        typeOf(*found->second[0].holding), typeOf(holding)));
      if (!holding.has_declared() && !isOfWindow(holding)) fresh.insert(holding.name());
    }
    for (const auto &[name, pieces] : std::exchange(saved_, std::move(usable))) {
      refuse(*pieces[0].holding, "is only there");
      ignored_.insert(name);
    }
    if (saved_.empty() && !fresh.empty())
      fail("the checkpoint {} has none of this model's variables, such as '{}'", place_,
           *fresh.begin());
    const auto line = [](std::string_view title, const std::set<std::string> &names) {
      if (names.empty()) return std::string();
      return fmt::format("\n{}: {}", title,
                         runtime::abridged(std::vector(names.begin(), names.end())));
    };
    return line("starting fresh", fresh) + (weightsOnly_ ? "" : line("not used", ignored_));
  }

  [[nodiscard]] bool isOwn(const Saved &piece) const {
    return authorOf(*piece.shard) == holder_.self;
  }
  [[nodiscard]] bool readsForAll() const { return group_ == nullptr || group_->rank() == 0; }

  const Tensor &variableOf(const Holding &holding) {
    const Tensor &variable = runtime::variableIn(holder_.scopes[0], holding.local());
    if (variable.numel() != holding.count() ||
        variable.dtype() != runtime::toDType(holding.dtype()))
      fail("variable '{}' has another type in the scope than in the program", holding.local());
    return variable;
  }

  void read(const Saved &piece, std::int64_t first, Bytes part) {
    files_.of(*piece.shard)
        .read(piece.holding->local(), runtime::toDType(piece.holding->dtype()),
              first - piece.holding->first(), part);
  }

  /// Fills `value` with the holding's part of the whole variable. The trainers' terms are summed,
  /// and other values that differ among the trainers are averaged.
  void assemble(const Holding &holding, const Tensor &value) {
    if (manifest_.has_mesh()) return assembleParts(holding, value);
    std::vector<Saved> pieces = saved_.at(holding.name());
    const auto isOfOtherKind = [&](const Saved &piece) {
      return piece.shard->server() != holder_.self.server;
    };
    if (!std::ranges::all_of(pieces, isOfOtherKind)) std::erase_if(pieces, isOfOtherKind);
    if (pieces[0].shard->server()) return assembleBlocks(holding, pieces, value);

    read(pieces[0], holding.first(), value.bytes());
    const bool isTerm = pieces[0].holding->term();
    if (value.dtype() != DType::Float32 || isSameJob_ || (pieces.size() == 1 && !isTerm)) return;
    if (weightsOnly_ && holding.kind() == Holding::BUFFER) return;
    const auto copies = static_cast<double>(devices_);
    const double divisor = isTerm ? (manifest_.async() ? trainers_ : 1) : copies;
    const std::span<float> total = value.values<float>();
    for (float &element : total)
      element = static_cast<float>(element * (copies + 1 - std::ssize(pieces)) / divisor);
    std::vector<float> other(total.size());
    for (const Saved &piece : std::span(pieces).subspan(1)) {
      read(piece, holding.first(), bytesOf(other));
      for (std::size_t i = 0; i < other.size(); ++i)
        total[i] += static_cast<float>(other[i] / divisor);
    }
  }

  void assembleBlocks(const Holding &holding, std::vector<Saved> &pieces, const Tensor &value) {
    std::ranges::stable_partition(pieces, [&](const Saved &piece) { return isOwn(piece); });
    const std::size_t size = size_of(value.dtype());
    const std::int64_t end = holding.first() + holding.count();
    const auto endOf = [](const Saved &piece) {
      return piece.holding->first() + piece.holding->count();
    };
    for (std::int64_t next = holding.first(); next < end;) {
      const auto piece = std::ranges::find_if(pieces, [&](const Saved &each) {
        return each.holding->first() <= next && next < endOf(each);
      });
      if (piece == pieces.end())
        fail("the checkpoint {} lacks a part of '{}'", place_, holding.name());
      const std::int64_t count = std::min(end, endOf(*piece)) - next;
      read(*piece, next, value.bytes().subspan((next - holding.first()) * size, count * size));
      next += count;
    }
  }

  void assembleParts(const Holding &holding, const Tensor &value) {
    const plan::Job layout = layoutOf(manifest_);
    const Tensor whole(value.dtype(), {holding.shape().begin(), holding.shape().end()});
    std::int64_t missing = 1;
    for (const plan::Cut &cut : saved_.at(holding.name())[0].holding->cuts())
      missing *= cut.axis().size();
    for (const Saved &piece : saved_.at(holding.name())) {
      const int rank = piece.shard->index();
      if (firstHolderLike(*piece.holding, layout, rank) != rank) continue;
      const Tensor part(value.dtype(), {piece.holding->count()});
      read(piece, piece.holding->first(), part.bytes());
      placePart(*piece.holding, rank, part.bytes(), whole.bytes());
      --missing;
    }
    if (missing != 0) fail("the checkpoint {} lacks a part of '{}'", place_, holding.name());
    std::copy_n(&whole.bytes()[holding.first() * size_of(value.dtype())], value.bytes().size(),
                value.bytes().data());
  }

  /// Each trainer of a mesh reads for itself, and holds one whole variable at a time at most.
  void loadPart(const Holding &holding) {
    const Tensor &own = variableOf(holding);
    const int rank = holder_.self.index;
    if (!isSameJob_) {
      const Tensor whole(own.dtype(), {holding.shape().begin(), holding.shape().end()});
      Holding all = holding;
      all.set_count(whole.numel());
      assemble(all, whole);
      return takePart(holding, rank, whole.bytes(), own.bytes());
    }
    for (const int author : {rank, firstHolderLike(holding, holder_.job, rank)}) {
      for (const Saved &piece : saved_.at(holding.name())) {
        if (piece.shard->index() == author) return read(piece, 0, own.bytes());
      }
    }
    fail("the checkpoint {} lacks a part of '{}'", place_, holding.name());
  }

  void loadOnDevices(const Holding &holding) {
    const Tensor &first = variableOf(holding);
    if (readsForAll()) assemble(holding, first);
    group_->broadcast(first.bytes());
    const std::optional<Tensor> ofFirst = ownValue(holding, 0);
    for (int device = 1; device < std::ssize(holder_.scopes); ++device) {
      const std::optional<Tensor> own = ownValue(holding, device);
      const Tensor *present = holder_.scopes[device].find_var(holding.local());
      const bool follows = present == nullptr || present->bytes().data() == first.bytes().data();
      if (follows && !own && !ofFirst && !holding.term()) continue;
      holder_.scopes[device].var(holding.local(), first.dtype(), first.shape()) =
          own ? *own : first.clone();
    }
    if (ofFirst) std::ranges::copy(ofFirst->bytes(), first.bytes().begin());
  }

  /// Returns a device's own value of a holding, or nothing if the device has the common value.
  std::optional<Tensor> ownValue(const Holding &holding, int device) {
    const auto zeros = [&] {
      return Tensor(variableOf(holding).dtype(), variableOf(holding).shape());
    };
    if (!isSameJob_) {
      const bool takesSum = device == 0 && (readsForAll() || holder_.job.has_async());
      return holding.term() && !takesSum ? std::optional(zeros()) : std::nullopt;
    }
    for (const Saved &piece : std::span(saved_.at(holding.name())).subspan(1)) {
      if (!isOwn(piece) || piece.device != device) continue;
      Tensor value = zeros();
      read(piece, 0, value.bytes());
      return value;
    }
    return std::nullopt;
  }

  /// Has the first trainer read for all, unless the values are this process's own.
  template <typename T>
  std::vector<T> readShared(const Shard &shard, const std::string &name, std::int64_t first,
                            std::int64_t count, bool isPrivate = false) {
    std::vector<T> values(count);
    constexpr DType kType = dtype_of<std::conditional_t<std::is_same_v<T, char>, bool, T>>();
    if (isPrivate || readsForAll()) files_.of(shard).read(name, kType, first, bytesOf(values));
    if (!isPrivate && group_ != nullptr) group_->broadcast(bytesOf(values));
    return values;
  }

  template <typename T>
  std::vector<T> readTable(const Saved &piece, const std::string &name, std::int64_t first,
                           std::int64_t count) {
    return readShared<T>(*piece.shard, name, first, count, isGeoState(*piece.holding));
  }

  void loadTable(const std::vector<const Holding *> &columns) {
    const Holding &own = *columns[0];
    runtime::HashTable &table = runtime::ownRowsIn(holder_.scopes[0], own.table());
    table.clear();
    std::int64_t held = 0;
    const bool isCutAlike = saved_.at(own.name())[0].holding->parts() == own.parts();
    for (const Saved &piece : saved_.at(own.name())) {
      if (isGeoState(own) ? !isOwn(piece) : isCutAlike && piece.holding->part() != own.part())
        continue;
      held += loadRows(piece, columns, table);
      if (!weightsOnly_ && !isGeoState(own)) table.adopt(usageOf(piece, own, isCutAlike));
    }
    if (table.size() >= held) return;
    const std::string excess = fmt::format(
        "the checkpoint {} has {} rows of '{}' for this process, but only {} fit its max_bytes",
        place_, held, own.table(), table.size());
    // The ids of a full table never divide evenly among other holders.
    if (isCutAlike) throw Error(excess);
    fmt::print(stderr, "warning: {}; the others are evicted\n", excess);
  }

  /// Loads the rows of a piece that belong to this process, and returns their number.
  std::int64_t loadRows(const Saved &piece, const std::vector<const Holding *> &columns,
                        runtime::HashTable &table) {
    const Holding &own = *columns[0];
    const std::int64_t width = table.width();
    const std::int64_t page = kPageElements / width + 1;
    std::int64_t held = 0;
    for (std::int64_t first = 0; first < piece.holding->count(); first += page) {
      const std::int64_t count = std::min(page, piece.holding->count() - first);
      auto ids = readTable<std::int64_t>(piece, own.table() + plan::kIdsSuffix, first, count);
      std::ranges::replace_if(
          ids, [&](std::int64_t id) { return !hasRow(own, id); }, runtime::kNoId);
      held += count - std::ranges::count(ids, runtime::kNoId);
      std::list<std::vector<float>> values;
      std::vector<runtime::RowStore::Write> writes;
      // Geo's rows catch up with the servers' when they are next used.
      if (isGeoState(own)) writes.push_back({{}, values.emplace_back(count * width)});
      for (const Holding *column : columns) {
        values.push_back(readTable<float>(piece, column->name(), first * width, count * width));
        writes.push_back({column->local(), values.back()});
      }
      table.write(ids, writes, /*counts=*/false);
    }
    return held;
  }

  runtime::HashTable::Usage usageOf(const Saved &piece, const Holding &own, bool isCutAlike) {
    const std::string name = own.table() + kWaitingSuffix;
    std::vector<std::int64_t> size(1);
    if (readsForAll()) {
      const auto &entries = files_.of(*piece.shard).entries();
      if (entries.contains(name)) size[0] = (entries.at(name).end - entries.at(name).begin) / 8;
    }
    if (group_ != nullptr) group_->broadcast(bytesOf(size));
    const auto waiting = readTable<std::int64_t>(piece, name, 0, size[0]);
    runtime::HashTable::Usage usage;
    for (std::size_t i = 0; i + 1 < waiting.size(); i += 2) {
      if (hasRow(own, waiting[i]))
        usage.waiting.insert(usage.waiting.end(), {waiting[i], waiting[i + 1]});
    }
    if (!isCutAlike) return usage;
    const auto recent =
        readTable<char>(piece, own.table() + kRecentSuffix, 0, piece.holding->count());
    usage.isRecent.assign(recent.begin(), recent.end());
    usage.hand = readTable<std::int64_t>(piece, own.table() + kHandSuffix, 0, 1)[0];
    return usage;
  }

  const Manifest &manifest_;
  std::string place_;
  Files files_;
  Holder &holder_;
  runtime::Group *group_;
  bool weightsOnly_;
  bool isSameJob_;  ///< In the same job, each device gets back exactly what it had.
  bool keepsWindow_ = false;
  std::vector<Saved> droppedWindows_;  ///< The step counters of the windows not taken over.
  int trainers_ = 0;
  int devices_ = 0;  ///< The devices of all the trainers that wrote the checkpoint.
  std::map<std::string, std::vector<Saved>> saved_;
  std::set<std::string> ignored_;
};

}  // namespace

Loaded restore(const Manifest &manifest, Store &store, Holder &holder, runtime::Group *group,
               bool weightsOnly) {
  return Loader(manifest, store, holder, group, weightsOnly).run();
}

}  // namespace fleet::checkpoint
