#include "calibrate/input_moments.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "calibrate/windows.h"
#include "run/numbers.h"

namespace pt2opt {
namespace {

constexpr int64_t kSampleRows = 16;

}  // namespace

double typicalOf(std::vector<float> magnitudes) {
  if (!std::isfinite(std::accumulate(magnitudes.begin(), magnitudes.end(), 0.0))) return 0;
  std::erase(magnitudes, 0.0F);
  if (magnitudes.empty()) return 0;
  const auto middle = magnitudes.begin() + (std::ssize(magnitudes) / 2);
  std::ranges::nth_element(magnitudes, middle);
  return *middle;
}

Datum excessOfRows(const Datum& rows, double mostRatio, Backend& backend) {
  const Datum lengths = backend.apply("aten.linalg_vector_norm", {rows, 2, Dims{1}, true});
  const double longest = mostRatio * typicalOf(floatsIn(lengths, backend));
  if (longest == 0) return backend.apply("aten.ones_like", {lengths});
  return backend.apply("aten.clamp_min", {backend.apply("aten.div.Scalar", {lengths, longest}), 1});
}

Datum withoutHugeRows(const Datum& rows, Backend& backend) {
  constexpr double kMostRatio = 4;
  return backend.apply("aten.div.Tensor", {rows, excessOfRows(rows, kMostRatio, backend)});
}

void InputMoments::add(const Tensor& activations, Backend& backend) {
  if (activations.geometry.numel() == 0) return;
  const Dims matrix = {-1, activations.geometry.sizes.back()};
  const Datum floats = backend.cast({activations}, DType::Float32);
  addRows(withoutHugeRows(backend.apply("aten.reshape", {floats, matrix}), backend), backend);
}

void InputMoments::addRows(const Datum& x, Backend& backend) {
  const int64_t rows = x.asTensor().geometry.sizes[0];
  const int64_t columns = x.asTensor().geometry.sizes[1];
  const int64_t count = (columns + widestBand_ - 1) / widestBand_;
  for (int64_t band = 0; band < count; ++band) {
    const Datum part = backend.apply("aten.slice.Tensor",
                                     {x, 1, columns * band / count, columns * (band + 1) / count});
    addToBand(band, backend.apply("aten.mm", {backend.apply("aten.t", {part}), part}), backend);
  }
  rows_ += rows;
  // The first token of a text is unlike all others, so the samples start after it if they can.
  const int64_t step = (rows + kSampleRows - 1) / kSampleRows;
  samples_ = floatsIn(backend.apply("aten.slice.Tensor", {x, 0, step - 1, rows, step}), backend);
}

void InputMoments::add(const InputMoments& other, Backend& backend) {
  for (size_t band = 0; band < other.bands_.size(); ++band)
    addToBand(band, other.bands_[band], backend);
  rows_ += other.rows_;
  if (samples_.empty()) samples_ = other.samples_;
}

void InputMoments::addToBand(size_t band, const Datum& sums, Backend& backend) {
  if (band == bands_.size()) return bands_.push_back(sums);
  bands_[band] = backend.apply("aten.add.Tensor", {bands_[band], sums});
}

/// This is the method of GPTQ (Frantar et al., 2022). With H the moments and U the upper Cholesky
/// factor of H's inverse, an error e in column i is best made up for by subtracting
/// e * U[i, j] / U[i, i] from each later column j. What is left of it costs (e / U[i, i])^2.
std::optional<Sensitivity> InputMoments::sensitivity(Backend& backend, double damping) const {
  std::vector<float> squares;
  for (const Datum& band : bands_) {
    std::ranges::copy(floatsIn(backend.apply("aten.diagonal", {band}), backend),
                      std::back_inserter(squares));
  }
  const double typical = typicalOf(squares);
  if (typical == 0) return std::nullopt;

  Sensitivity sensitivity{.samples = samples_};
  for (const Datum& band : bands_) {
    const int64_t size = band.asTensor().geometry.sizes[0];
    // Adding to the diagonal makes H invertible, and keeps the weights from overfitting the
    // calibration inputs. The fewer rows there were, the more is added.
    const double added = damping * (1 + (static_cast<double>(size) / static_cast<double>(rows_)));
    const Datum moments =
        backend.apply("aten.div.Scalar", {backend.cast(band, DType::Float64), typical});
    const Datum diagonal = backend.apply("aten.diagonal", {moments});
    backend.apply("aten.add_.Scalar",
                  {backend.apply("aten.mul_.Scalar", {diagonal, 1 + added}), added});
    const Datum inverse =
        backend.apply("aten.cholesky_inverse", {backend.apply("aten.linalg_cholesky", {moments})});
    const Datum factor = backend.apply("aten.linalg_cholesky", {inverse, true});
    const Datum pivots =
        backend.apply("aten.unsqueeze", {backend.apply("aten.diagonal", {factor}), 1});
    const int64_t first = std::ssize(sensitivity.costs);
    auto freedom = static_cast<double>(size);
    for (int64_t i = first;
         const float entry : floatsIn(backend.apply("aten.diagonal", {inverse}), backend))
      freedom -= entry * added * (1 + (squares[i++] / typical));
    sensitivity.bands.push_back(
        {first, size, floatsIn(backend.apply("aten.div.Tensor", {factor, pivots}), backend),
         backend.cast(backend.apply("aten.div.Scalar", {inverse, typical}), DType::Float32),
         freedom});
    for (const float pivot : floatsIn(pivots, backend))
      sensitivity.costs.push_back(1 / (pivot * pivot));
  }
  return sensitivity;
}

void MomentObserver::watch(const Layer& layer, const Value& input) {
  const bool isLinear = layer.kind() == Layer::Kind::Linear;
  if (!isLinear && !Windows::of(layer)) return;
  Watched* watched = isLinear ? ofInput_.get(input) : nullptr;
  if (watched == nullptr) watched = &watched_.emplace_back(layer, InputMoments(widestBand_));
  if (isLinear) ofInput_[input] = watched;
  ofCall_[layer.call()] = watched;
}

std::optional<Sensitivity> MomentObserver::sensitivityOf(const std::vector<Layer>& layers) const {
  InputMoments all(widestBand_);
  for (const Layer& layer : layers) {
    if (const Watched* watched = ofCall_.get(layer.call())) all.add(watched->moments, backend_);
  }
  return all.sensitivity(backend_);
}

std::vector<float> MomentObserver::meansOf(const Layer& layer) const {
  const Watched* watched = ofCall_.get(layer.call());
  return watched != nullptr ? watched->means : std::vector<float>();
}

void MomentObserver::onCall(const Node& call, Interpreter::Lookup operands,
                            const CallOptions& /*options*/) {
  Watched* watched = ofCall_.get(call);
  if (watched == nullptr || &watched->layer.call() != &call) return;
  const Tensor input = operands(*watched->layer.input()).asTensor();
  if (input.geometry.numel() == 0) return;
  const std::optional<Windows> windows = Windows::of(watched->layer);
  if (watched->layer.groups() == 1)
    watched->moments.add(windows ? windows->someOf(input, backend_).asTensor() : input, backend_);

  const auto meanOfRows = [&] {
    const Dims rows = {-1, input.geometry.sizes.back()};
    return backend_.apply("aten.mean.dim",
                          {backend_.apply("aten.reshape", {input, rows}), Dims{0}});
  };
  const std::vector<float> means =
      floatsIn(windows ? windows->meanOf(input, backend_) : meanOfRows(), backend_);
  const auto elements = static_cast<double>(input.geometry.numel());
  const auto share = static_cast<float>(elements / (watched->elements += elements));
  watched->means.resize(means.size());
  for (size_t i = 0; i < means.size(); ++i)
    watched->means[i] += share * (means[i] - watched->means[i]);
}

}  // namespace pt2opt
