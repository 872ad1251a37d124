#include "calibrate/histogram.h"

#include <algorithm>
#include <cmath>

#include "ir/tensor/relayout.h"
#include "run/numbers.h"

namespace pt2opt {

void Histogram::widenFor(double magnitude) {
  if (counts_.empty()) {
    counts_.resize(kBins);
    width_ = std::exp2(std::floor(std::log2(magnitude))) / kBins;
  }
  for (; magnitude >= edge(kBins); width_ *= 2) {
    std::vector<uint64_t> merged(kBins);
    for (int64_t bin = 0; bin < kBins; ++bin) merged[(kBins / 4) + (bin / 2)] += counts_[bin];
    counts_ = std::move(merged);
  }
}

void Histogram::add(const Tensor& tensor, Backend& backend) {
  // Beyond these, a product of two scales could leave the range of float32. So much is a mask.
  constexpr double kLeastMagnitude = 1e-12;
  constexpr double kMostMagnitude = 1e12;
  const Statistics seen = Statistics::of(backend, tensor);
  isEmpty_ &= tensor.geometry.numel() == 0;
  isFinite_ &= seen.nanCount + seen.infCount == 0 && seen.absMax() < kMostMagnitude;
  if (!isFinite_ || seen.absMax() < kLeastMagnitude) return;
  least_ = std::min(least_, seen.min);
  most_ = std::max(most_, seen.max);
  widenFor(seen.absMax());

  const Tensor dense = tensor.geometry.isDense() ? tensor : asContiguous(tensor);
  const Bytes bytes = dense.storage->read();
  const std::span numbers(reinterpret_cast<const float*>(bytes.data()) + dense.geometry.offset,
                          dense.geometry.numel());
  const double perUnit = 1 / width_;
  constexpr double kBinOfZero = 0.5 * kBins;
  uint64_t* counts = counts_.data();
  for (const float number : numbers)
    counts[static_cast<int64_t>((number * perUnit) + kBinOfZero)] += number != 0 ? 1 : 0;
}

void HistogramObserver::watch(const Value& value) {
  if (std::exchange(isWatched_[value], true) || value.producer() != nullptr) return;
  const auto isCall = [](const Use& use) { return use.user() != nullptr && !isExit(*use.user()); };
  const auto use = std::ranges::find_if(value.uses().begin(), Value::Uses::end(), isCall);
  if (use != Value::Uses::end()) inputsReadBy_[*(*use).user()].push_back(&value);
}

void HistogramObserver::onCall(const Node& call, Interpreter::Lookup operands,
                               const CallOptions& /*options*/) {
  for (const Value* input : inputsReadBy_.get(call)) onResult(*input, operands(*input));
}

void HistogramObserver::onResult(const Value& result, const Datum& datum) {
  const Tensor* tensor = datum.tensor();
  if (isWatched_.get(result) && tensor != nullptr && tensor->dtype == DType::Float32)
    histograms_[result].add(backend_.resolved(*tensor), backend_);
}

}  // namespace pt2opt
