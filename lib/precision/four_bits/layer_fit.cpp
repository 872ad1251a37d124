#include "precision/four_bits/layer_fit.h"

#include <algorithm>

#include "precision/four_bits/simulation.h"
#include "precision/four_bits/transform_choice.h"
#include "run/numbers.h"

namespace pt2opt::precision {

LayerFit::LayerFit(const Datum& exact, const Datum& fed, const WeightSummary& weights, Grid grid,
                   Backend& backend)
    : backend_(backend) {
  // Both have measured best on SmolLM2-135M and GPT-2, with 2,048 tokens.
  constexpr double kLongestRow = 16;
  constexpr double kDamping = 0.3;
  const int64_t columns = std::ssize(weights.norms);
  excess_ = excessOfRows(exact, kLongestRow, backend);
  std::vector<float> wanted = floatsIn(backend.apply("aten.div.Tensor", {exact, excess_}), backend);
  transform_ = transformFor(wanted, weights, grid, backend);
  wanted = transform_.ofInputs(wanted);
  inputs_ = backend.apply("aten.div_.Tensor", {asRoundedInputs(fed, transform_, backend), excess_});
  inputErrors_ = backend.apply("aten.sub_.Tensor", {matrixOf(wanted, columns), inputs_});
  InputMoments moments(InputMoments::kWideBand);
  moments.addRows(inputs_, backend);
  sensitivity_ = moments.sensitivity(backend, kDamping);
}

Tensor LayerFit::fitted(const Tensor& rows, const std::optional<Datum>& drift) const {
  const Tensor weights =
      matrixOf(transform_.ofWeights(floatsIn({rows}, backend_)), columnsOf(rows));
  const Datum errors = backend_.apply("aten.linear", {inputErrors_, weights});
  if (drift) backend_.apply("aten.addcdiv_", {errors, *drift, excess_});
  for (const Sensitivity::Band& band : sensitivity_->bands) {
    const auto inBand = [&](const Datum& matrix) {
      return backend_.apply("aten.slice.Tensor", {matrix, 1, band.first, band.first + band.size});
    };
    const Datum inputs = inBand(inputs_);
    const Datum change = backend_.apply(
        "aten.mm",
        {backend_.apply("aten.mm", {backend_.apply("aten.t", {errors}), inputs}), band.inverse});
    const Datum explained = backend_.apply("aten.linear", {inputs, change});
    const double share = shareThatHolds(errors, explained, band.freedom);
    if (!(share > 0)) continue;
    backend_.apply("aten.add_.Tensor", {inBand({weights}), change, share});
    backend_.apply("aten.sub_.Tensor", {errors, explained, share});
  }
  return weights;
}

/// A regression explains some of any error by chance, and on other inputs that part does harm. By
/// Stein's estimate, it is the variance of the noise for each degree of freedom. So if the errors
/// are mere noise, the share is about 0 and the weights stay as they are.
double LayerFit::shareThatHolds(const Datum& errors, const Datum& explained, double freedom) const {
  const auto dot = [&](const Datum& a, const Datum& b) -> double {
    const auto flat = [&](const Datum& x) { return backend_.apply("aten.view", {x, Dims{-1}}); };
    return floatsIn(backend_.apply("aten.dot", {flat(a), flat(b)}), backend_).front();
  };
  const auto count = static_cast<double>(errors.asTensor().geometry.sizes[0]);
  const double gain = dot(errors, explained);
  const double variance = (dot(errors, errors) - gain) / (count - freedom);
  return std::min((gain - (freedom * variance)) / dot(explained, explained), 1.0);
}

}  // namespace pt2opt::precision
