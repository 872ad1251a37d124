#include "precision/ranges.h"

#include "precision/roles.h"
#include "run/numbers.h"

namespace pt2opt::precision {

Ranges::Ranges(Calibration& calibration, Rewriter& rewriter) : analysis_(rewriter.analysis()) {
  const auto note = [&](const Value& value, const Datum& datum) {
    const Tensor* tensor = datum.tensor();
    if (tensor == nullptr || !tensor->hasValues()) return;
    const Statistics seen =
        isFloat32(value) ? Statistics::of(rewriter.backend(), *tensor) : Statistics();
    if (value.producer() != nullptr && seen.nanCount < tensor->geometry.numel())
      hasRun_[*value.producer()] = true;
    const double largest = seen.absMax();
    for (double* known : {&ofResult_[value], &ofMemory_[analysis_.groupOf(value)]})
      *known = std::max(*known, largest);
  };
  Interpreter::Hooks hooks;
  hooks.onInput = [&](const Value& input, const Datum& datum) {
    if (input.is(InputKind::User)) note(input, datum);
  };
  hooks.onResult = [&](const Value& result, const Datum& datum) {
    const Effects& effects = analysis_.effects(*result.producer());
    const bool isNew = !effects.isPure() || effects.aliases.empty();
    if (isNew && analysis_.boundTo(result) == nullptr) note(result, datum);
  };
  calibration.run(std::move(hooks));
}

double Ranges::ofMemory(const Value& value) const {
  const auto found = ofMemory_.find(analysis_.groupOf(value));
  return found != ofMemory_.end() ? found->second : 0;
}

}  // namespace pt2opt::precision
