#include "fleet/evaluation.h"

#include <cmath>

#include "fleet/auc.h"
#include "fleet/detection_map.h"
#include "fleet/text_metrics.h"
#include "runtime/fail.h"

namespace fleet::metrics {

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
    use(Bleu(/*end=*/0, /*unknown=*/1), std::make_index_sequence<2>());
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
