#include "runtime/job/whole_model.h"

#include <numeric>

#include "runtime/plan/mesh.h"
#include "runtime/tables/shards.h"
#include "runtime/tables/steps.h"

namespace fleet::runtime {
namespace {

bool isDivided(const plan::Holding &holding) {
  return holding.has_stage() || holding.cuts_size() > 0;
}

}  // namespace

WholeModel::WholeModel(TrainerSession &session, const MainFunction &main,
                       const plan::Holdings &holdings, Scope own, Contents contents, bool keep,
                       Scope whole)
    : job_(session.membership().job()),
      rank_(session.membership().self().index),
      own_(std::move(own)),
      whole_(std::move(whole)) {
  choose(holdings, contents);
  session.meet(main, [&](Group &trainers) {
    for (const plan::Holding &holding : parts_) gather(trainers, holding, keep);
  });
}

WholeModel::WholeModel(const plan::Job &job, Group &trainers, const plan::Holdings &holdings,
                       Scope own, Contents contents, bool keep)
    : job_(job), rank_(trainers.rank()), own_(std::move(own)) {
  choose(holdings, contents);
  for (const plan::Holding &holding : parts_) gather(trainers, holding, keep);
}

void WholeModel::choose(const plan::Holdings &holdings, Contents contents) {
  std::ranges::copy_if(holdings, std::back_inserter(parts_), [&](const plan::Holding &holding) {
    return !isOfWindow(holding) && (holding.kind() != plan::Holding::STATE || !isDivided(holding) ||
                                    contents == Contents::ModelAndState);
  });
}

void WholeModel::gather(Group &trainers, const plan::Holding &holding, bool keep) {
  const auto wholeVariable = [&]() -> Tensor & {
    return whole_.var(holding.name(), toDType(holding.dtype()),
                      {holding.shape().begin(), holding.shape().end()});
  };
  if (!isDivided(holding)) {
    if (keep) wholeVariable() = variableIn(own_, holding.local());
    return;
  }
  std::vector<std::size_t> sizes(job_.trainers());
  for (int rank = 0; rank < job_.trainers(); ++rank) {
    if (firstHolderLike(holding, job_, rank) == rank)
      sizes[rank] = holding.count() * elementBytes(holding.dtype());
  }
  std::vector<std::byte> all(std::reduce(sizes.begin(), sizes.end()));
  trainers.allGather(
      sizes[rank_] > 0 ? variableIn(own_, holding.local()).bytes() : std::span<std::byte>(), sizes,
      all);
  std::span<const std::byte> rest = all;
  for (int rank = 0; keep && rank < job_.trainers(); ++rank) {
    if (sizes[rank] > 0) placePart(holding, rank, rest.first(sizes[rank]), wholeVariable().bytes());
    rest = rest.subspan(sizes[rank]);
  }
}

plan::Holdings WholeModel::holdings() const {
  plan::Holdings all = parts_;
  for (plan::Holding &holding : all) {
    holding.clear_cuts();
    holding.clear_stage();
    holding.set_count(std::reduce(holding.shape().begin(), holding.shape().end(), std::int64_t{1},
                                  std::multiplies()));
  }
  return all;
}

void WholeModel::giveBack() {
  for (const plan::Holding &holding : parts_) {
    if (!isHeldBy(holding, job_, rank_)) continue;
    const Tensor &whole = variableIn(whole_, holding.name());
    const Tensor &own = variableIn(own_, holding.local());
    if (whole.bytes().data() != own.bytes().data())
      takePart(holding, rank_, whole.bytes(), own.bytes());
  }
}

}  // namespace fleet::runtime
