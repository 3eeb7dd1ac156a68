#include "fleet/evaluation.h"

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "fleet/auc.h"
#include "fleet/detection_map.h"
#include "fleet/text_metrics.h"
#include "runtime/base/fail.h"

namespace fleet::metrics {
namespace {

/// BLEU in a vocabulary of words. It also warns of translations that the search has cut short.
class TranslationScore {
 public:
  void update(const Tensor &hypotheses, const Tensor &references) {
    bleu_.update(hypotheses, references);
    const auto isEnd = [](std::int64_t id) { return id == -1 || id == kEnd; };
    limit_ = hypotheses.shape()[1];
    for (std::int64_t row = 0; row < hypotheses.shape()[0]; ++row, ++translations_) {
      const auto ids = hypotheses.values<std::int64_t>().subspan(row * limit_, limit_);
      if (std::ranges::none_of(ids, isEnd)) ++unfinished_;
    }
  }

  [[nodiscard]] double eval() const {
    if (unfinished_ > 0) {
      fmt::print(stderr,
                 "warning: {} of {} translations have not ended at the limit of {} tokens; see "
                 "--seq_len\n",
                 unfinished_, translations_, limit_);
    }
    return bleu_.eval();
  }

 private:
  static constexpr std::int64_t kEnd = 0;

  Bleu bleu_{kEnd, /*unknown=*/1};
  std::int64_t limit_ = 0, translations_ = 0, unfinished_ = 0;
};

}  // namespace

template <typename Metric, std::size_t... Index>
void Evaluation::use(Metric metric, std::index_sequence<Index...> /*tensors*/) {
  const auto shared = std::make_shared<Metric>(std::move(metric));
  update_ = [shared](std::span<const Tensor> tensors, std::int64_t) {
    shared->update(tensors[Index]...);
  };
  eval_ = [shared] { return shared->eval(); };
}

Evaluation::Evaluation(const std::string &kind, std::size_t tensors) {
  if (kind == "auc" && tensors == 2) {
    use(Auc(), std::make_index_sequence<2>());
  } else if (kind == "bleu" && tensors == 2) {
    use(TranslationScore(), std::make_index_sequence<2>());
  } else if (kind == "error_rate" && tensors == 2) {
    use(ErrorRate(), std::make_index_sequence<2>());
  } else if (kind == "map" && tensors == 4) {
    use(DetectionMap(), std::make_index_sequence<4>());
  } else if ((kind == "mean" || kind == "perplexity") && (tensors == 1 || tensors == 2)) {
    const auto totals = std::make_shared<std::pair<double, double>>();
    update_ = [totals](std::span<const Tensor> given, std::int64_t samples) {
      const double terms = given.size() > 1 ? given[1].item() : static_cast<double>(samples);
      totals->first += given[0].item() * terms;
      totals->second += terms;
    };
    eval_ = [totals, isMean = kind == "mean"] {
      const double mean = totals->first / totals->second;
      return isMean ? mean : std::exp(mean);
    };
  } else {
    fail("there is no measure '{}' of {} tensor(s)", kind, tensors);
  }
}

}  // namespace fleet::metrics
