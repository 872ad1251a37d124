#include "precision/integer/plan_for_bar.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "calibrate/bar_text.h"
#include "calibrate/search_log.h"
#include "precision/integer/layer_space.h"
#include "support/text.h"

namespace pt2opt::precision {
namespace {

std::vector<const Node*> callsWhere(const Quantization& quantization,
                                    FunctionRef<bool(size_t)> holds) {
  std::vector<const Node*> calls;
  for (size_t layer = 0; layer < quantization.layers().size(); ++layer) {
    if (holds(layer)) calls.push_back(&quantization.layers()[layer].use.call());
  }
  return calls;
}

std::vector<const Node*> integerCallsOf(const Choices& choices, const Quantization& quantization) {
  return callsWhere(quantization, [&](size_t layer) {
    return quantization.arithmeticOf(layer, choices) != Arithmetic::Float;
  });
}

}  // namespace

Error outOfReach(const Bar& bar, std::vector<Trial> trials,
                 FunctionRef<size_t(const Choices&)> countQuantized, const std::string& otherWay) {
  std::erase_if(trials, [&](const Trial& trial) { return countQuantized(trial.choices) == 0; });
  const Trial& best =
      std::ranges::min(trials, {}, [](const Trial& trial) { return trial.score.loss; });
  std::vector<std::string> ways;
  if (!best.score.assured.isEmpty())
    ways.push_back("with its margin, that meets " + roundedOptionsOf(best.score.assured));
  if (!otherWay.empty()) ways.push_back(otherWay);
  return inputError(
      fmt::format("{} is out of reach: the best was {}, with {} quantized{}", toString(bar),
                  figuresFor(bar, best.score), counted(countQuantized(best.choices), "layer"),
                  best.score.figures.fault.empty()
                      ? ", which leaves too little margin for other inputs"
                      : ""),
      join(ways, ", or "));
}

std::string priceOfFloats(const SearchLog& log) {
  return fmt::format("{} in floats ({:.1f}% of the stored bytes, {:.1f}% of the FLOPs)",
                     counted(log.wideCalls.size(), "layer"), 100 * log.wide.bytes,
                     100 * log.wide.flops);
}

IntegerPlan planThatMeets(const Judging& judging, Quantization& quantization, Rewriter& rewriter) {
  const LayerSearch search = searchLayers(judging, quantization, rewriter);
  const std::vector<Trial>& trials = search.result.trials;
  const Trial& best = search.result.best;
  const auto countQuantized = [&](const Choices& choices) {
    return integerCallsOf(choices, quantization).size();
  };
  if (!best.score.meetsBar || countQuantized(best.choices) == 0)
    throw outOfReach(judging.bar, trials, countQuantized,
                     quantization.scheme().convertsInterface ? "try it without io=convert" : "");

  const auto changedTo = [&](Arithmetic arithmetic) {
    return callsWhere(quantization, [&](size_t layer) {
      return quantization.arithmeticOf(layer, best.choices) == arithmetic &&
             quantization.layers()[layer].nearest(Arithmetic::Static) != arithmetic;
    });
  };
  const std::vector<const Node*> wide = changedTo(Arithmetic::Float);
  SearchLog log(judging, "int8", rewriter.program(), wide);
  for (const auto& [choices, score] : trials) {
    log.trials.push_back(
        {Share::of(rewriter.program(), integerCallsOf(choices, quantization)).flops, score,
         choices == best.choices});
  }
  std::vector<std::string> price;
  if (!wide.empty()) price.push_back(priceOfFloats(log));
  if (const size_t count = changedTo(Arithmetic::Dynamic).size(); count > 0)
    price.push_back(counted(count, "layer") + " with scales per token");
  const auto isInt16 = [](const auto& activation) {
    return activation.qparams.dtype == DType::Int16;
  };
  if (const auto count = std::ranges::count_if(search.plan.activations, isInt16); count > 0)
    price.push_back(counted(count, "activation") + " in int16");
  const auto callsBetweenLayers = [&](const Choices& choices) {
    const ActivationGraph& graph = quantization.graph();
    const std::vector<bool> isInt8 = graph.assign(choices).isInt8;
    return std::ranges::count_if(std::views::iota(size_t{0}, isInt8.size()), [&](size_t i) {
      return isInt8[i] && !graph.operations[i].isLayer();
    });
  };
  const auto lost = callsBetweenLayers(trials.front().choices) - callsBetweenLayers(best.choices);
  if (lost > 0 && quantization.scheme().target.needsIntegers())
    price.push_back(counted(lost, "call") + " between layers in floats");
  if (price.empty() && best.choices != trials.front().choices)
    price.emplace_back("some calls between layers in floats");
  record(std::move(log), join(price, " and "), rewriter.report());
  for (const Node* call : wide) rewriter.report().kept(*call, Reason::Accuracy);
  return search.plan;
}

}  // namespace pt2opt::precision
