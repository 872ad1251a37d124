#include "precision/integer/quantization.h"

#include <algorithm>
#include <array>

#include "precision/integer/int_mm_inputs.h"

namespace pt2opt::precision {

Quantization::Quantization(Rewriter& rewriter, const Scheme& scheme)
    : rewriter_(rewriter),
      scheme_(scheme),
      integers_(rewriter, scheme),
      graph_(rewriter, scheme, integers_.layers),
      histograms_(rewriter.backend()) {}

void Quantization::prepare(Calibration* calibration) {
  MomentObserver moments(rewriter_.backend(), scheme_.isStatic || scheme_.usesIntMm()
                                                  ? InputMoments::kNarrowBand
                                                  : InputMoments::kWideBand);
  // The moments of a transformed input are not known until the transform is.
  RowSampler samples(rewriter_.backend());
  for (const IntegerLayer& layer : layers()) {
    if (scheme_.usesIntMm() && layer.use.isLinear()) {
      samples.watch(layer.use.layer, layer.use.input());
    } else {
      moments.watch(layer.use.layer, layer.use.input());
    }
  }
  const ActivationGraph::Assignment boldest = graph_.assign(graph_.mostQuantized());
  for (size_t i = 0; i < graph_.activations.size(); ++i) {
    if (boldest.isQuantized[i]) histograms_.watch(*graph_.activations[i].value);
  }
  if (calibration != nullptr) calibration->run({&moments, &samples, &histograms_});
  graph_.dropUncalibrated(histograms_, integers_.layers);
  graph_.offerInt16(histograms_, rewriter_.backend());
  for (const IntegerLayer& layer : layers()) {
    if (!layer.mayBeQuantized())
      rewriter_.report().kept(layer.use.call(), layer.whyNotStatic.reason,
                              layer.whyNotStatic.detail);
  }
  if (scheme_.usesIntMm()) planInputs(integers_, samples, rewriter_);
  integers_.round(rewriter_, scheme_, calibration != nullptr ? &moments : nullptr, histograms_);
}

const QParams& Quantization::rangeOf(const std::vector<size_t>& origins) {
  const auto [entry, isNew] = ranges_.try_emplace(origins);
  QParams& range = entry->second;
  if (!isNew) return range;
  std::vector<const Histogram*> histograms;
  for (const size_t origin : origins)
    histograms.push_back(&histograms_.of(*graph_.activations[origin].value));
  const ActivationGraph::Activation& first = graph_.activations[origins.front()];
  if (origins.size() == 1 && first.constant) return range = rangeOfAll(histograms, 1);
  // The largest results are rare, and yet they are the answer.
  constexpr double kHeadroom = 1.125;
  if (origins.size() == 1 && rewriter_.analysis().facts(*first.value).isReturned)
    return range = rangeOfAll(histograms, kHeadroom);
  return range = rangeOfLeastError(histograms);
}

double Quantization::leastScaleAfterTable(size_t operation, double operandScale) {
  const auto [entry, isNew] = scalesAfterTables_.try_emplace({operation, operandScale});
  if (!isNew) return entry->second;
  const ActivationGraph::Operation& table = graph_.operations[operation];
  const std::array results = {&histograms_.of(*graph_.activations[table.result].value)};
  // One step as large as all of the result is as bad as it gets.
  return entry->second = std::min(
             graph_.leastScaleAfterTable(table, operandScale, histograms_, rewriter_.backend()),
             UINT8_MAX * rangeOfAll(results, 1).scale);
}

/// Raises scales until the target can rescale from the operands of each operation to its result. A
/// scale is that far off only where its steps are lost in those of its neighbour anyway.
void Quantization::meetDemandsOnScales(const ActivationGraph::Assignment& assignment,
                                       const std::vector<double*>& scales) {
  constexpr int kMostSweeps = 64;
  const double gain = scheme_.target.staticFormat->mostGain / 2;
  const double attenuation = scheme_.target.staticFormat->mostAttenuation / 2;
  bool hasRaised = true;
  const auto raise = [&](size_t activation, double least) {
    if (*scales[activation] >= least * (1 - 1e-6)) return;
    *scales[activation] = static_cast<float>(least);
    hasRaised = true;
  };
  for (int sweep = 0; std::exchange(hasRaised, false); ++sweep) {
    if (sweep == kMostSweeps) throw inputError("no scales fit both the activations and the target");
    for (size_t i = 0; i < graph_.operations.size(); ++i) {
      if (!graph_.runsInInt8(i, assignment)) continue;
      const auto& [description, reader, inputs, result, choice, mayBeInt8] = graph_.operations[i];
      const size_t first = inputs.front();
      if (description.kind == StaticFormat::Kind::Layer) {
        raise(first, layers()[choice].leastInputScale);
        raise(result, *scales[first] * layers()[choice].largestWeightScale / gain);
      } else if (description.kind == StaticFormat::Kind::Multiplies) {
        raise(result, *scales[first] * *scales[inputs.back()] / gain);
        raise(first, *scales[result] / *scales[inputs.back()] / (attenuation * attenuation));
      } else if (description.kind == StaticFormat::Kind::LooksUp) {
        if (assignment.isInt16[first]) raise(result, leastScaleAfterTable(i, *scales[first]));
      } else {
        for (const size_t input : inputs) raise(result, *scales[input] / gain);
        for (const size_t input : inputs) raise(input, *scales[result] / attenuation);
      }
    }
  }
}

IntegerPlan Quantization::planFor(const Choices& choices) {
  IntegerPlan plan;
  for (size_t layer = 0; layer < layers().size(); ++layer)
    plan.layers.push_back(arithmeticOf(layer, choices));
  if (!scheme_.isStatic) return plan;

  const ActivationGraph::Assignment assignment = graph_.assign(choices);
  const std::vector<std::vector<size_t>> sets = graph_.setsOfOneScale(assignment);
  std::vector<QParams> ranges;
  ranges.reserve(sets.size());
  std::vector<double*> scales(graph_.activations.size());
  for (const std::vector<size_t>& set : sets) {
    // The others only hold elements of these.
    std::vector<size_t> origins;
    std::ranges::copy_if(set, std::back_inserter(origins), [&](size_t member) {
      const std::optional<size_t> producer = graph_.activations[member].producer;
      return !producer || !graph_.operations[*producer].description.onlySelects ||
             !graph_.runsInInt8(*producer, assignment);
    });
    ranges.push_back(assignment.isInt16[set.front()] ? graph_.int16RangeOf(set, histograms_)
                                                     : rangeOf(origins));
    for (const size_t member : set) scales[member] = &ranges.back().scale;
  }
  meetDemandsOnScales(assignment, scales);

  const std::vector<bool> wouldPull = graph_.wouldPullProducerIntoInt8(assignment);
  for (size_t i = 0; i < sets.size(); ++i) {
    for (const size_t member : sets[i]) {
      const ActivationGraph::Activation& activation = graph_.activations[member];
      IntegerPlan::Activation& planned = plan.activations.emplace_back(activation.value, ranges[i]);
      for (const size_t reader : activation.readers) {
        if (assignment.isInt8[reader])
          planned.int8Readers.push_back(graph_.operations[reader].reader);
      }
      planned.isOnlyInt8 = assignment.isOnlyInt8[member];
      planned.wouldPullProducerIntoInt8 = wouldPull[member];
      planned.endsFusedCall =
          activation.producer && assignment.isInt8[*activation.producer] &&
          graph_.operations[*activation.producer].description.activation != nullptr;
      if (activation.constant) planned.constant = &activation;
      planned.isPort = activation.isInt8Input || activation.isInt8Output;
    }
  }
  return plan;
}

}  // namespace pt2opt::precision
