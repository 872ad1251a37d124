#include "passes/precision/quantize/equalization.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "calibrate/experiments.h"
#include "ir/merged_calls.h"
#include "passes/fuse/layer_edit.h"
#include "precision/integer/plan_writer.h"
#include "run/numbers.h"
#include "support/text.h"

namespace pt2opt::passes {
namespace {

using namespace precision;

/// An activation that one layer gives, and that only layers read.
struct Link {
  Layer producer;
  const Value* value;
  std::vector<Layer> readers;
  /// The largest magnitude in each channel, and then the factor for each.
  std::vector<double> magnitudes = {};
  std::vector<double> factors = {};
};

bool isDepthwise(const Layer& layer) {
  return layer.groups() > 1 && layer.weight()->sizes()[1].is(1);
}

std::vector<Link> findLinks(const Quantization& quantization) {
  const ActivationGraph& graph = quantization.graph();
  const auto plainLayerOf = [&](size_t index) -> const Layer* {
    const ActivationGraph::Operation& operation = graph.operations[index];
    if (!operation.isLayer()) return nullptr;
    const IntegerLayer& layer = quantization.layers()[operation.choice];
    const WeightUse& use = layer.use;
    const bool isPlain =
        quantization.weights()[layer.weight].layers.size() == 1 &&
        (use.isConvolution() ? use.layer.outputAxis() == 0 : use.layer.weight()->rank() == 2);
    return isPlain ? &layer.use.layer : nullptr;
  };
  std::vector<Link> links;
  for (const ActivationGraph::Activation& activation : graph.activations) {
    const Layer* producer = activation.producer ? plainLayerOf(*activation.producer) : nullptr;
    if (producer == nullptr) continue;
    const Node& last = *activation.value->producer();
    if (has(last, Trait::Activation) && atenName(last) != "relu") continue;
    Link link{*producer, activation.value};
    for (const size_t index : activation.readers) {
      const Layer* reader = plainLayerOf(index);
      // A view in front of a layer must have no other users either.
      if (reader != nullptr && reader->kind() == producer->kind() &&
          (reader->input() == activation.value || reader->input()->hasOneUse()))
        link.readers.push_back(*reader);
    }
    if (!link.readers.empty() &&
        std::ssize(link.readers) == std::ranges::distance(activation.value->uses()))
      links.push_back(std::move(link));
  }
  return links;
}

class ChannelObserver final : public Observer {
 public:
  ChannelObserver(std::vector<Link>& links, Backend& backend) : backend_(backend) {
    for (Link& link : links) links_[*link.value] = &link;
  }

  void onResult(const Value& result, const Datum& datum) override {
    Link* link = links_.get(result);
    if (link == nullptr || datum.asTensor().geometry.numel() == 0) return;
    const size_t rank = datum.asTensor().geometry.sizes.size();
    Dims others;
    for (size_t dim = 0; dim < rank; ++dim) {
      if (dim != rank - 1 - link->producer.dimensionsAfterChannels())
        others.push_back(static_cast<int64_t>(dim));
    }
    const Reals largest(
        backend_,
        backend_.apply("aten.amax", {backend_.apply("aten.abs", {datum}), others}).asTensor());
    link->magnitudes.resize(largest.all().size());
    std::ranges::transform(link->magnitudes, largest.all(), link->magnitudes.begin(),
                           [](double a, double b) { return std::max(a, b); });
  }

 private:
  Backend& backend_;
  IdMap<Value, Link*> links_;
};

/// Returns false if the channels are about even as they are.
bool chooseFactors(Link& link) {
  constexpr double kMostFactor = 256;
  constexpr double kUneven = 4;
  std::vector<double> sorted = link.magnitudes;
  std::erase(sorted, 0.0);
  std::ranges::sort(sorted);
  if (sorted.empty() || !std::isfinite(sorted.back()) ||
      sorted.back() < kUneven * sorted[sorted.size() / 4])
    return false;
  // A depthwise weight has a scale for each channel that it reads, and so loses nothing. Any other
  // takes on the unevenness that the activation gives up, so the two meet halfway.
  const double power = std::ranges::all_of(link.readers, isDepthwise) ? 1 : 0.5;
  for (const double magnitude : link.magnitudes) {
    // Twice what was seen, since a channel's range is less certain than that of them all.
    const double room =
        magnitude > 0 ? std::clamp(sorted.back() / (2 * magnitude), 1.0, kMostFactor) : 1;
    link.factors.push_back(std::exp2(std::round(power * std::log2(room))));
  }
  return true;
}

/// `factors` for the input channels of a layer, in sizes that broadcast to its weight.
Datum alongInputs(const Datum& factors, const Layer& layer, const Dims& sizes, Backend& backend) {
  Dims shape(sizes.size(), 1);
  shape[0] = sizes[0];
  if (layer.outputAxis() == 1) return backend.apply("aten.reshape", {factors, shape});
  shape[1] = sizes[1];
  const Datum byGroup = backend.apply("aten.reshape", {factors, Dims{layer.groups(), 1, sizes[1]}});
  const Datum byRow = backend.apply(
      "aten.expand", {byGroup, Dims{layer.groups(), sizes[0] / layer.groups(), sizes[1]}});
  return backend.apply("aten.reshape", {byRow, shape});
}

void equalize(const std::vector<Link>& links, Rewriter& rewriter, const CopyMap& map) {
  struct Factors {
    Node* call;
    std::optional<Datum> ofInputs;
    std::optional<Datum> ofResults;
  };
  std::map<uint32_t, Factors> byCall;
  const auto factorsOf = [&](const Layer& layer) -> Factors& {
    return byCall.try_emplace(layer.call().id(), map.nodes.get(layer.call())).first->second;
  };
  for (const Link& link : links) {
    const Datum factors{Tensor::fromBytes(DType::Float64, {std::ssize(link.factors)},
                                          bytesOfAll<double>(link.factors))};
    factorsOf(link.producer).ofResults = factors;
    for (const Layer& reader : link.readers) factorsOf(reader).ofInputs = factors;
    for (Node* call = map.values.get(*link.value)->producer();; call = call->self()->producer()) {
      noteRescaled(rewriter.edits().metadata(*call));
      if (call->id() == link.producer.call().id()) break;
    }
  }
  Backend& backend = rewriter.backend();
  match::Constants constants(rewriter.program(), rewriter.analysis(), backend);
  const Sharers sharers = countSharers(rewriter.program());
  for (const auto& [id, factors] : byCall) {
    const Layer layer = Layer::of(*factors.call).value();
    LayerEdit edit(rewriter, constants, sharers, layer);
    const Tensor weight = edit.read(layer.weight()).value();
    Datum scaled =
        factors.ofResults ? edit.scaled(weight, *factors.ofResults) : edit.inFloat64(weight);
    if (factors.ofInputs)
      scaled = backend.apply(
          "aten.div.Tensor",
          {scaled, alongInputs(*factors.ofInputs, layer, weight.geometry.sizes, backend)});
    Value& newWeight = edit.store("_equalized_weight", edit.shapedLike(weight, scaled));
    const std::optional<Tensor> bias = factors.ofResults ? edit.read(layer.bias()) : std::nullopt;
    edit.setWeights(
        &newWeight,
        bias ? &edit.store(
                   "_equalized_bias",
                   edit.asBias(bias->dtype, backend.apply("aten.mul.Tensor", {edit.inFloat64(*bias),
                                                                              *factors.ofResults})))
             : nullptr);
    rewriter.report().changed(*factors.call, "equalized");
  }
  rewriter.endPhase();
}

/// Rounds just the links and the weights around them, since all other noise would drown the gain.
void roundLinks(const std::vector<Link>& links, const Scheme& scheme,
                const std::vector<Batch>& batches, Rewriter& rewriter) {
  IdMap<Node, bool> isAround;
  IdMap<Value, bool> isLink;
  for (const Link& link : links) {
    isLink[*link.value] = isAround[link.producer.call()] = true;
    for (const Layer& reader : link.readers) isAround[reader.call()] = true;
  }
  Scheme narrowed = scheme;
  narrowed.whyCallIsKept = [&](const Node& call) {
    return isAround.get(call) ? Reason::None : Reason::Asked;
  };
  narrowed.whyTensorIsKept = [](const Value& /*input*/) { return Reason::None; };
  Quantization quantization(rewriter, narrowed);
  Calibration calibration = Calibration::on(batches, rewriter);
  quantization.prepare(&calibration);
  IntegerPlan plan = quantization.planFor(quantization.graph().mostQuantized());
  std::erase_if(plan.activations,
                [&](const auto& activation) { return !isLink.get(*activation.value); });
  writePlan(plan, quantization, rewriter, CopyMap::identity(rewriter.program()));
}

}  // namespace

void equalizeIfBetter(Rewriter& rewriter, const Scheme& scheme,
                      const std::vector<Batch>& calibrating, const Judging& judging) {
  std::vector<Link> links = findLinks(Quantization(rewriter, scheme));
  if (links.empty()) return;
  ChannelObserver channels(links, rewriter.backend());
  Calibration::on(calibrating, rewriter).run({&channels});
  std::erase_if(links, [](Link& link) { return !chooseFactors(link); });
  if (links.empty()) return;

  constexpr ptrdiff_t kMostBatches = 8;
  const std::vector some(calibrating.begin(),
                         calibrating.begin() + std::min(std::ssize(calibrating), kMostBatches));
  Experiments experiments(rewriter, judging, 2);
  const auto lossWith = [&](bool equalizes) {
    return experiments.sensitivityOf([&](Rewriter& copy, const CopyMap& map) {
      if (equalizes) equalize(links, copy, map);
      roundLinks(links, scheme, some, copy);
    });
  };
  constexpr double kClearlyLess = 0.9;
  if (lossWith(true) >= kClearlyLess * lossWith(false)) return;
  rewriter.report().note(
      fmt::format("equalized the channels of {}", counted(links.size(), "activation")));
  equalize(links, rewriter, CopyMap::identity(rewriter.program()));
}

}  // namespace pt2opt::passes
