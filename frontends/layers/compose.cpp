#include "fleet/compose.h"

#include "frontends/layers/layer.h"

namespace fleet::layers {
namespace {

template <typename Kind>
[[noreturn]] void refuseAs(const std::string &why) {
  if (const frontend::Layer *layer = frontend::Layer::composed()) layer->refuse<Kind>("{}", why);
  throw Kind(why);
}

}  // namespace

struct Composition::State {
  State(const char *kind, const Where &where) : layer(kind, where) {}

  frontend::Layer layer;
};

// Only the outermost composition has a state.
Composition::Composition(const char *kind, const Where &where) {
  if (frontend::Layer::composed() != nullptr) return;
  state_ = std::make_unique<State>(kind, where);
  frontend::Layer::composed() = &state_->layer;
}

Composition::~Composition() {
  if (state_) frontend::Layer::composed() = nullptr;
}

Variable Composition::finish(const Variable &result) { return finish(std::vector{result}).front(); }

std::vector<Variable> Composition::finish(const std::vector<Variable> &results) {
  if (!state_) return results;
  frontend::Layer &layer = state_->layer;
  llvm::SmallVector<mlir::Value> values;
  for (const Variable &result : results) values.push_back(layer.useStored(result));
  layer.forgetParts(values);
  std::vector<Variable> named;
  for (const mlir::Value value : values) named.push_back(layer.finish(value));
  layer.commit();
  return named;
}

void refuse(const std::string &why) { refuseAs<CompileError>(why); }
void refuse_dtype(const std::string &why) { refuseAs<DTypeError>(why); }

int axis_in(int axis, int rank) {
  if (axis < -rank || axis >= rank)
    refuse(fmt::format("there is no axis {} among {} dimension(s)", axis, rank));
  return axis < 0 ? axis + rank : axis;
}

}  // namespace fleet::layers
