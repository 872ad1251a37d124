#include "calibrate/ranges.h"

#include "run/numbers.h"

namespace pt2opt {

void RangeObserver::onInput(const Value& input, const Datum& datum) {
  if (input.is(InputKind::User)) note(input, datum);
}

void RangeObserver::onResult(const Value& result, const Datum& datum) {
  const Effects& effects = analysis_.effects(*result.producer());
  const bool isNew = !effects.isPure() || effects.aliases.empty();
  if (isNew && analysis_.boundTo(result) == nullptr) note(result, datum);
}

void RangeObserver::note(const Value& value, const Datum& datum) {
  const Tensor* tensor = datum.tensor();
  if (tensor == nullptr || !tensor->hasValues()) return;
  const bool isFloat32 =
      value.tensorType() != nullptr && value.tensorType()->dtype == DType::Float32;
  const Statistics seen = isFloat32 ? Statistics::of(backend_, *tensor) : Statistics();
  if (value.producer() != nullptr && seen.nanCount < tensor->geometry.numel())
    hasRun_[*value.producer()] = true;
  for (double* known : {&ofResult_[value], &ofMemory_[analysis_.aliasSetOf(value)]})
    *known = std::max(*known, seen.absMax());
}

double RangeObserver::ofMemory(const Value& value) const {
  const auto found = ofMemory_.find(analysis_.aliasSetOf(value));
  return found != ofMemory_.end() ? found->second : 0;
}

}  // namespace pt2opt
