#include "precision/integer/integer_layers.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "match/constants.h"
#include "precision/integer/bias.h"
#include "precision/weight_rows.h"
#include "support/disjoint_sets.h"
#include "support/text.h"

namespace pt2opt::precision {
namespace {

class LayerJudge {
 public:
  LayerJudge(Rewriter& rewriter, const Scheme& scheme) : rewriter_(rewriter), scheme_(scheme) {}

  Obstacle whyNotQuantizable(const WeightUse& use) {
    if (const Reason reason = scheme_.whyCallIsKept(use.call()); reason != Reason::None)
      return {reason};
    if (const Reason reason = scheme_.whyTensorIsKept(*use.stored); reason != Reason::None)
      return {reason};
    const bool isOnlyStatic = use.isConvolution() || scheme_.target.needsIntegers();
    if (scheme_.isStatic && isOnlyStatic && !use.isLookup()) return whyNotStatic(use);
    const Obstacle obstacle = whyNotDynamic(use);
    return obstacle && whyNotStatic(use) ? obstacle : Obstacle();
  }

  IntegerLayer layerFor(const WeightUse& use) {
    IntegerLayer layer{
        .use = use, .whyNotStatic = whyNotStatic(use), .mayBeDynamic = !whyNotDynamic(use)};
    layer.weightSources = rewriter_.sourcesOf(*use.stored);
    std::vector<Sources> sources = {layer.weightSources};
    const Value* bias = use.layer.bias();
    if (bias != nullptr &&
        (scheme_.usesIntMm() ? !whyNotStored(*bias, use.rows()) : !layer.whyNotStatic)) {
      layer.bias = constants_.tensorOf(*bias);
      for (const Value* input : constants_.inputsOf(*bias))
        sources.push_back(rewriter_.sourcesOf(*input));
    }
    layer.sources = unite(sources);
    return layer;
  }

 private:
  Obstacle whyNotDynamic(const WeightUse& use) const {
    if (use.isConvolution() && !scheme_.target.integers.takesConvolutions())
      return {Reason::Unsupported};
    const int64_t group = scheme_.bits == 4 ? scheme_.group : 0;
    if (Obstacle obstacle = scheme_.target.whyNotQuantized(use.layer, use.matrix, group))
      return obstacle;
    // A small table, such as BERT's token types, saves little, and its error reaches every token.
    if (use.isLookup() && use.matrix.bytes() < rewriter_.report().log().after.storedBytes / 1000)
      return {Reason::Unsupported, "a table of under a thousandth of the model is not worth it"};
    return {};
  }

  Obstacle whyNotStatic(const WeightUse& use) {
    if (!scheme_.isStatic || use.isLookup()) return {Reason::Unsupported};
    if (use.matrix.dtype != DType::Float32)
      return {Reason::Unsupported, "its weight is " + nameOf(use.matrix.dtype)};
    if (use.matrix.geometry.numel() == 0) return {Reason::Unsupported, "its weight is empty"};
    if (Obstacle obstacle = scheme_.target.staticFormat->whyNotTaken(use.layer)) return obstacle;
    // A row-major weight would give the result another layout, which its users may rely on.
    const auto looksChannelsLast = [](const Value& value) {
      const std::optional<Geometry> geometry = value.tensorType()->exampleGeometry();
      return geometry && geometry->looksChannelsLast() && !geometry->isContiguous();
    };
    if (use.isConvolution() && looksChannelsLast(use.layer.result()) &&
        !looksChannelsLast(use.input()))
      return {Reason::Lowering, "its weight is channels-last"};
    return use.layer.bias() != nullptr ? whyNotStored(*use.layer.bias(), use.rows()) : Obstacle();
  }

  Obstacle whyNotStored(const Value& bias, int64_t rows) {
    if (const Reason reason = constants_.whyNotConstant(bias); reason != Reason::None)
      return {reason};
    for (const Value* input : constants_.inputsOf(bias)) {
      if (const Reason reason = scheme_.whyTensorIsKept(*input); reason != Reason::None)
        return {reason};
    }
    const std::optional<Tensor> tensor = constants_.tensorOf(bias);
    if (!tensor || tensor->geometry.sizes != Dims{rows} ||
        !magnitudeOf(*tensor, rewriter_.backend()).isFinite)
      return {Reason::Unsupported, "its bias is not a vector of finite numbers"};
    return {};
  }

  Rewriter& rewriter_;
  const Scheme& scheme_;
  match::Constants constants_{rewriter_.program(), rewriter_.analysis(), rewriter_.backend()};
};

}  // namespace

void RoundedWeight::adopt(std::optional<RoundedMatrix> matrix, bool isCalibrated,
                          const WeightUse& use, Spill& spill) {
  if (!matrix) throw nonFiniteWeight(use.stored->spec()->fqn);
  rounded = std::move(*matrix);
  rounded.scales.storage = spill.keep(rounded.scales.storage);
  summary =
      fmt::format("{}{}, with an error of {:.2f}% in its {}",
                  grid.bits == 4 ? fmt::format("4 bits in groups of {}", grid.group) : "8 bits",
                  transform->describe(), 100 * rounded.error, isCalibrated ? "results" : "weight");
}

void warnOfUncalibrated(const std::vector<std::string>& fqns, Reporter& report) {
  if (fqns.empty()) return;
  report.warn("the inputs give NaN, infinity or only zeros to calibrate " + listSome(fqns) + " on");
}

Arithmetic IntegerLayer::nearest(Arithmetic wanted) const {
  if (wanted == Arithmetic::Static && !whyNotStatic) return wanted;
  return wanted != Arithmetic::Float && mayBeDynamic ? Arithmetic::Dynamic : Arithmetic::Float;
}

IntegerLayers::IntegerLayers(Rewriter& rewriter, const Scheme& scheme) {
  LayerJudge judge(rewriter, scheme);
  const bool takesConvolutions = scheme.isStatic || scheme.target.integers.takesConvolutions();
  std::map<std::tuple<const Storage*, int64_t, Dims, Dims, DType, bool>, size_t> places;
  for (const WeightUse& use :
       findWeightUses(rewriter, takesConvolutions,
                      [&](const WeightUse& use) { return judge.whyNotQuantizable(use); })) {
    const auto& [sizes, strides, offset] = use.matrix.geometry;
    // A `.pte` holds a tied table twice: as it is, and as XNNPACK packs it. So with 4 bits each
    // copy is rounded as suits it.
    const bool isRoundedApart = scheme.bits == 4 && use.isLookup();
    const auto [place, isNew] = places.try_emplace(
        {use.matrix.storage.get(), offset, sizes, strides, use.matrix.dtype, isRoundedApart},
        weights.size());
    (isNew ? weights.emplace_back() : weights[place->second]).layers.push_back(layers.size());
    layers.push_back(judge.layerFor(use));
    layers.back().weight = place->second;
  }
}

std::vector<std::vector<size_t>> IntegerLayers::setsOfOneTransform() const {
  DisjointSets sets(weights.size());
  IdMap<Value, std::optional<size_t>> weightOf;
  for (const IntegerLayer& layer : layers) {
    if (!layer.use.isLinear()) continue;
    std::optional<size_t>& other = weightOf[layer.use.input()];
    if (other) sets.join(*other, layer.weight);
    other = layer.weight;
  }
  return sets.listed([&](size_t weight) {
    return std::ranges::any_of(weights[weight].layers,
                               [&](size_t layer) { return layers[layer].use.isLinear(); });
  });
}

void IntegerLayers::round(Rewriter& rewriter, const Scheme& scheme, const MomentObserver* moments,
                          const HistogramObserver& histograms) {
  Backend& backend = rewriter.backend();
  std::vector<std::string> uncalibrated;
  for (size_t done = 0; RoundedWeight& weight : weights) {
    rewriter.listener().progress("round", done++, weights.size());
    const WeightUse& first = layers[weight.layers.front()].use;
    std::vector<Layer> products;
    std::vector<float> leastScales;
    for (const size_t index : weight.layers) {
      const IntegerLayer& layer = layers[index];
      if (!layer.use.isLookup()) products.push_back(layer.use.layer);
      if (!layer.whyNotStatic && layer.bias)
        makeRoomForBias(leastScales, *layer.bias, histograms.of(layer.use.input()), backend);
    }
    const std::optional<Sensitivity> sensitivity =
        weight.samples ? weight.transform->sensitivityOn(*weight.samples, first.columns(), backend)
        : moments != nullptr ? moments->sensitivityOf(products)
                             : std::nullopt;
    weight.samples = nullptr;
    if (moments != nullptr && !sensitivity && !products.empty() && !first.isConvolution())
      uncalibrated.push_back(first.stored->spec()->fqn);

    weight.grid = {8, first.columns(), scheme.isStatic};
    weight.adopt(
        roundToGrid(first.matrix, weight.grid, *weight.transform,
                    sensitivity ? &*sensitivity : nullptr, leastScales, rewriter.spill(), backend),
        sensitivity.has_value(), first, rewriter.spill());
    for (const size_t index : weight.layers) {
      if (!layers[index].whyNotStatic)
        fitBias(layers[index], weight.rounded, moments->meansOf(layers[index].use.layer), backend);
    }
  }
  rewriter.listener().progress("round", weights.size(), weights.size());
  warnOfUncalibrated(uncalibrated, rewriter.report());
}

}  // namespace pt2opt::precision
