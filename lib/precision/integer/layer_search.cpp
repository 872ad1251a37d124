#include "precision/integer/layer_search.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "calibrate/experiments.h"
#include "calibrate/search_log.h"
#include "precision/integer/cost_model.h"
#include "precision/integer/plan_writer.h"
#include "support/text.h"

namespace pt2opt::precision {
namespace {

constexpr size_t optionOf(Arithmetic arithmetic) { return static_cast<size_t>(arithmetic); }

/// The boldest choices, but with scales per token for each linear layer that has floats on both
/// sides, as in a transformer. Such a layer converts its input anyway, so that is about as quick.
Choices perTokenBetweenFloats(const Quantization& quantization) {
  const ActivationGraph& graph = quantization.graph();
  Choices choices = graph.boldest();
  const ActivationGraph::Assignment assignment = graph.assign(choices);
  for (const ActivationGraph::Operation& operation : graph.operations) {
    if (operation.kind != StaticFormat::Kind::Layer) continue;
    const ActivationGraph::Activation& result = graph.activations[operation.result];
    const bool givesInt8 =
        result.isTaken || std::ranges::any_of(result.readers, [&](size_t reader) {
          return assignment.isInt8[reader];
        });
    if (!givesInt8 && !assignment.isOnlyInt8[operation.inputs.front()] &&
        quantization.layers()[operation.choice].mayBeDynamic)
      choices[operation.choice] = optionOf(Arithmetic::Dynamic);
  }
  return choices;
}

/// A layer in one arithmetic, or a set of activations with one scale.
struct Rounding {
  size_t layer = 0;
  Arithmetic arithmetic = Arithmetic::Float;
  std::vector<size_t> activations = {};
};

/// All that the choices round, or may come to round on their way to floats, in the order of the
/// graph.
std::vector<Rounding> roundingsFrom(const Choices& start, const Quantization& quantization) {
  const ActivationGraph& graph = quantization.graph();
  // For each activation, the last layer before it. Activations are numbered along the graph too.
  std::vector<size_t> layerBefore(graph.activations.size());
  for (size_t layer = 0; const ActivationGraph::Operation& operation : graph.operations) {
    for (const size_t input : operation.inputs) {
      if (!graph.activations[input].maker) layerBefore[input] = layer;
    }
    if (operation.kind == StaticFormat::Kind::Layer) layer = operation.choice;
    layerBefore[operation.result] = layer;
  }
  std::vector<Rounding> roundings;
  for (size_t layer = 0; layer < quantization.layers().size(); ++layer) {
    if (quantization.arithmeticOf(layer, start) == Arithmetic::Static)
      roundings.push_back({layer, Arithmetic::Static});
    if (quantization.layers()[layer].mayBeDynamic)
      roundings.push_back({layer, Arithmetic::Dynamic});
  }
  for (std::vector<size_t>& set : graph.setsOfOneScale(graph.assign(start)))
    roundings.push_back({.layer = layerBefore[set.front()], .activations = std::move(set)});
  std::ranges::stable_sort(roundings, {}, &Rounding::layer);
  return roundings;
}

class LayerSpace final : public SearchSpace {
 public:
  LayerSpace(const Judging& judging, Quantization& quantization, Rewriter& rewriter)
      : quantization_(quantization),
        rewriter_(rewriter),
        costs_(rewriter.program(), quantization),
        start_(perTokenBetweenFloats(quantization)),
        roundings_(roundingsFrom(start_, quantization)),
        experiments_(rewriter, judging.batches, judging.bar, roundings_.size()) {}

  SearchResult search() {
    const auto progress = [&](size_t done, size_t total) {
      rewriter_.listener().progress("search", done, total);
    };
    progress(0, 1);
    quantization_.correctsBiases = gainsByCorrectingBiases();
    const Trial boldest{graph_.boldest(), scoreOf(graph_.boldest())};
    const bool startsThere = boldest.score.meetsBar || start_ == boldest.choices;
    planAtStart_ = quantization_.planFor(start_);
    SearchResult result =
        pt2opt::search(*this, startsThere ? boldest : Trial{start_, scoreOf(start_)},
                       experiments_.mostProbes(), progress);
    if (!startsThere) result.trials.insert(result.trials.begin(), boldest);
    progress(1, 1);
    return result;
  }

  Forecast forecastOf(const Choices& choices) const override {
    const ActivationGraph::Assignment assignment = graph_.assign(choices);
    const auto isQuantized = [&](size_t activation) { return assignment.isQuantized[activation]; };
    Forecast forecast{costs_.costOf(choices, assignment)};
    for (const auto& [layer, arithmetic, activations] : roundings_) {
      forecast.rounds.push_back(activations.empty()
                                    ? quantization_.arithmeticOf(layer, choices) == arithmetic
                                    : std::ranges::any_of(activations, isQuantized));
    }
    return forecast;
  }

  void avoid(size_t rounding, Choices& choices) const override {
    const auto& [layer, arithmetic, activations] = roundings_[rounding];
    if (activations.empty()) raise(layer, optionOf(arithmetic) + 1, choices);
    const auto leaveInt8 = [&](size_t operation) {
      raise(graph_.operations[operation].choice, optionOf(Arithmetic::Dynamic), choices);
    };
    for (const size_t index : activations) {
      const ActivationGraph::Activation& activation = graph_.activations[index];
      if (activation.isGiven || activation.isTaken) return;
    }
    for (const size_t index : activations) {
      const ActivationGraph::Activation& activation = graph_.activations[index];
      std::ranges::for_each(activation.readers, leaveInt8);
      if (activation.maker) leaveInt8(*activation.maker);
    }
  }

  double sensitivityOf(size_t first, size_t end) override {
    IntegerPlan plan = inFloats();
    std::set<const Value*> values;
    for (const auto& [layer, arithmetic, activations] :
         std::span(roundings_).first(end).subspan(first)) {
      if (activations.empty()) plan.layers[layer] = arithmetic;
      for (const size_t index : activations) values.insert(graph_.activations[index].value);
    }
    std::ranges::copy_if(planAtStart_.activations, std::back_inserter(plan.activations),
                         [&](const auto& activation) { return values.contains(activation.value); });
    return experiments_.sensitivityOf(editFor(plan));
  }

  Score scoreOf(const Choices& choices) override {
    return experiments_.scoreOf(editFor(quantization_.planFor(choices)));
  }

 private:
  /// Tied weights stay tied, so all their layers go back to floats together.
  void raise(size_t part, size_t option, Choices& choices) const {
    choices[part] = std::max(choices[part], option);
    if (part >= quantization_.layers().size() ||
        quantization_.arithmeticOf(part, choices) != Arithmetic::Float)
      return;
    for (const size_t tied : quantization_.weights()[quantization_.layers()[part].weight].layers)
      choices[tied] = optionOf(Arithmetic::Float);
  }

  IntegerPlan inFloats() const {
    return {.layers = std::vector(quantization_.layers().size(), Arithmetic::Float),
            .correctsBiases = quantization_.correctsBiases};
  }

  Experiments::Edit editFor(const IntegerPlan& plan) const {
    return [this, &plan](Rewriter& rewriter, const CopyMap& map) {
      writePlan(plan, quantization_, rewriter, map);
    };
  }

  /// It is tried on the weights alone, since the noise of the activations would drown it.
  bool gainsByCorrectingBiases() {
    IntegerPlan plan = inFloats();
    for (size_t layer = 0; layer < plan.layers.size(); ++layer) {
      if (!quantization_.layers()[layer].whyNotStatic) plan.layers[layer] = Arithmetic::Static;
    }
    if (std::ranges::count(plan.layers, Arithmetic::Static) == 0) return false;
    const auto lossWith = [&](bool corrects) {
      plan.correctsBiases = corrects;
      return experiments_.sensitivityOf(editFor(plan));
    };
    return lossWith(true) < lossWith(false);
  }

  Quantization& quantization_;
  const ActivationGraph& graph_ = quantization_.graph();
  Rewriter& rewriter_;
  CostModel costs_;
  Choices start_;
  IntegerPlan planAtStart_;
  std::vector<Rounding> roundings_;
  Experiments experiments_;
};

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

Error outOfReach(const Bar& bar, std::vector<Trial> trials, const Quantization& quantization) {
  std::erase_if(trials, [&](const Trial& trial) {
    return integerCallsOf(trial.choices, quantization).empty();
  });
  const Trial& best =
      std::ranges::min(trials, {}, [](const Trial& trial) { return trial.score.loss; });
  std::vector<std::string> ways;
  if (!best.score.assured.isEmpty())
    ways.push_back("with a margin for other inputs, that meets " +
                   roundedOptionsOf(best.score.assured));
  if (quantization.scheme().convertsInterface) ways.emplace_back("try it without io=convert");
  return inputError(
      fmt::format("{} is out of reach: the best was {}, with {} quantized", toString(bar),
                  figuresFor(bar, best.score),
                  counted(integerCallsOf(best.choices, quantization).size(), "layer")),
      join(ways, ", or "));
}

}  // namespace

Choices choicesThatMeet(const Judging& judging, Quantization& quantization, Rewriter& rewriter) {
  const auto [trials, best] = LayerSpace(judging, quantization, rewriter).search();
  if (!best.score.meetsBar || integerCallsOf(best.choices, quantization).empty())
    throw outOfReach(judging.bar, trials, quantization);

  const auto changedTo = [&](Arithmetic arithmetic) {
    return callsWhere(quantization, [&](size_t layer) {
      return quantization.arithmeticOf(layer, best.choices) == arithmetic &&
             quantization.layers()[layer].nearest(Arithmetic::Static) != arithmetic;
    });
  };
  const std::vector<const Node*> wide = changedTo(Arithmetic::Float);
  SearchLog log(judging, fmt::format("int{}", quantization.scheme().bits), rewriter.program(),
                wide);
  for (const auto& [choices, score] : trials) {
    log.trials.push_back(
        {Share::of(rewriter.program(), integerCallsOf(choices, quantization)).flops, score,
         choices == best.choices});
  }
  std::vector<std::string> price;
  if (!wide.empty()) {
    price.push_back(fmt::format("{} in floats ({:.1f}% of the stored bytes, {:.1f}% of the FLOPs)",
                                counted(wide.size(), "layer"), 100 * log.wide.bytes,
                                100 * log.wide.flops));
  }
  if (const size_t count = changedTo(Arithmetic::Dynamic).size(); count > 0)
    price.push_back(counted(count, "layer") + " with scales per token");
  if (price.empty() && best.choices != trials.front().choices)
    price.emplace_back("some calls between layers in floats");
  record(std::move(log), join(price, " and "), rewriter.report());
  for (const Node* call : wide) rewriter.report().kept(*call, Reason::Accuracy);
  return best.choices;
}

}  // namespace pt2opt::precision
