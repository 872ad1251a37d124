#include "precision/integer/layer_space.h"

#include <algorithm>

#include "calibrate/experiments.h"
#include "precision/integer/cost_model.h"
#include "precision/integer/plan_writer.h"

namespace pt2opt::precision {
namespace {

constexpr size_t optionOf(Arithmetic arithmetic) { return static_cast<size_t>(arithmetic); }

/// The most quantized choices, but with scales per token for each linear layer that has floats on
/// both sides, as in a transformer. Such a layer converts its input anyway, so that is about as
/// quick.
Choices perTokenBetweenFloats(const Quantization& quantization) {
  const ActivationGraph& graph = quantization.graph();
  Choices choices = graph.mostQuantized();
  const ActivationGraph::Assignment assignment = graph.assign(choices);
  for (const ActivationGraph::Operation& operation : graph.operations) {
    if (!operation.isLayer()) continue;
    const ActivationGraph::Activation& result = graph.activations[operation.result];
    const bool givesInt8 =
        result.isInt8Output || std::ranges::any_of(result.readers, [&](size_t reader) {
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
  /// For a set that a `cat` joins, that operation. In floats, it leaves each operand its own scale.
  std::optional<size_t> join = std::nullopt;
  /// Whether the set is rounded to int16.
  bool isInt16 = false;
};

/// Whether it is a `cat` that may go to floats by itself.
bool isJoin(const ActivationGraph::Operation& operation, const Quantization& quantization) {
  return !quantization.scheme().target.needsIntegers() &&
         operation.description.kind == StaticFormat::Kind::SharesScale &&
         operation.inputs.size() > 1;
}

Choices withJoinsInFloats(Choices choices, const Quantization& quantization) {
  for (const ActivationGraph::Operation& operation : quantization.graph().operations) {
    if (isJoin(operation, quantization)) choices[operation.choice] = optionOf(Arithmetic::Float);
  }
  return choices;
}

/// All that the choices round, or may come to round on their way to floats, in the order of the
/// graph. Roundings to int16 follow all others.
std::vector<Rounding> roundingsFrom(const Choices& start, const Quantization& quantization) {
  const ActivationGraph& graph = quantization.graph();
  // For each activation, the last layer before it. Activations are numbered along the graph too.
  std::vector<size_t> layerBefore(graph.activations.size());
  for (size_t layer = 0; const ActivationGraph::Operation& operation : graph.operations) {
    for (const size_t input : operation.inputs) {
      if (!graph.activations[input].producer) layerBefore[input] = layer;
    }
    if (operation.isLayer()) layer = operation.choice;
    layerBefore[operation.result] = layer;
  }
  std::vector<Rounding> roundings;
  for (size_t layer = 0; layer < quantization.layers().size(); ++layer) {
    if (quantization.arithmeticOf(layer, start) == Arithmetic::Static)
      roundings.push_back({layer, Arithmetic::Static});
    if (quantization.layers()[layer].mayBeDynamic)
      roundings.push_back({layer, Arithmetic::Dynamic});
  }
  for (std::vector<size_t>& set :
       graph.setsOfOneScale(graph.assign(withJoinsInFloats(start, quantization))))
    roundings.push_back({.layer = layerBefore[set.front()], .activations = std::move(set)});
  const ActivationGraph::Assignment joined = graph.assign(start);
  for (size_t i = 0; i < graph.operations.size(); ++i) {
    const ActivationGraph::Operation& operation = graph.operations[i];
    if (isJoin(operation, quantization) && joined.isInt8[i])
      roundings.push_back(
          {.layer = layerBefore[operation.result], .activations = operation.inputs, .join = i});
  }
  std::ranges::stable_sort(roundings, {}, &Rounding::layer);
  // These hardly ever matter. Side by side, they take few probes.
  for (size_t i = 0, count = roundings.size(); i < count; ++i) {
    const std::vector<size_t> set = roundings[i].activations;
    if (!set.empty() && graph.activations[set.front()].widthChoice)
      roundings.push_back({.activations = set, .isInt16 = true});
  }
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
        experiments_(rewriter, judging, roundings_.size()) {}

  LayerSearch search() {
    const auto progress = [&](size_t done, size_t total) {
      rewriter_.listener().progress("search", done, total);
    };
    progress(0, 1);
    correctsBiases_ = gainsByCorrectingBiases();
    const Trial first{graph_.mostQuantized(), scoreOf(graph_.mostQuantized())};
    const bool startsThere = first.score.meetsBar || start_ == first.choices;
    joined_ = planFor(start_);
    unjoined_ = planFor(withJoinsInFloats(start_, quantization_));
    if (std::ranges::any_of(roundings_, &Rounding::isInt16))
      inInt16_ = planFor(graph_.inInt16(start_));
    SearchResult result =
        pt2opt::search(*this, startsThere ? first : Trial{start_, scoreOf(start_)},
                       experiments_.mostProbes(), progress);
    if (!startsThere) result.trials.insert(result.trials.begin(), first);
    progress(1, 1);
    IntegerPlan plan = planFor(result.best.choices);
    return {std::move(result), std::move(plan)};
  }

  Estimate estimateOf(const Choices& choices) const override {
    const ActivationGraph::Assignment assignment = graph_.assign(choices);
    Estimate estimate{costs_.costOf(choices, assignment)};
    for (const auto& [layer, arithmetic, activations, join, isInt16] : roundings_) {
      const auto isQuantized = [&](size_t activation) {
        return assignment.isQuantized[activation] && assignment.isInt16[activation] == isInt16;
      };
      estimate.rounds.push_back(join ? assignment.isInt8[*join]
                                : activations.empty()
                                    ? quantization_.arithmeticOf(layer, choices) == arithmetic
                                    : std::ranges::any_of(activations, isQuantized));
    }
    return estimate;
  }

  void avoid(size_t rounding, Choices& choices) const override {
    const auto& [layer, arithmetic, activations, join, isInt16] = roundings_[rounding];
    // For an operation that is no layer, any option but the first is floats.
    const auto leaveInt8 = [&](size_t operation) {
      raise(graph_.operations[operation].choice, optionOf(Arithmetic::Static) + 1, choices);
    };
    if (join) return leaveInt8(*join);
    if (activations.empty()) return raise(layer, optionOf(arithmetic) + 1, choices);
    const std::optional<size_t> width = graph_.activations[activations.front()].widthChoice;
    if (width && !isInt16) return raise(*width, 1, choices);
    for (const size_t index : activations) {
      const ActivationGraph::Activation& activation = graph_.activations[index];
      if (activation.isInt8Input || activation.isInt8Output) return;
    }
    for (const size_t index : activations) {
      const ActivationGraph::Activation& activation = graph_.activations[index];
      std::ranges::for_each(activation.readers, leaveInt8);
      if (activation.producer) leaveInt8(*activation.producer);
    }
  }

  double sensitivityOf(size_t first, size_t end) override {
    IntegerPlan plan = inFloats();
    IdMap<Value, const IntegerPlan*> scaledAsIn;
    for (const auto& [layer, arithmetic, activations, join, isInt16] :
         std::span(roundings_).first(end).subspan(first)) {
      if (activations.empty()) plan.layers[layer] = arithmetic;
      for (const size_t index : activations) {
        const IntegerPlan*& source = scaledAsIn[*graph_.activations[index].value];
        if (source == nullptr || join) source = join ? &joined_ : isInt16 ? &inInt16_ : &unjoined_;
      }
    }
    for (const IntegerPlan* source : {&joined_, &unjoined_, &inInt16_}) {
      std::ranges::copy_if(
          source->activations, std::back_inserter(plan.activations),
          [&](const auto& activation) { return scaledAsIn.get(*activation.value) == source; });
    }
    return experiments_.sensitivityOf(editFor(plan));
  }

  Score scoreOf(const Choices& choices) override {
    return experiments_.scoreOf(editFor(planFor(choices)));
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

  IntegerPlan planFor(const Choices& choices) {
    IntegerPlan plan = quantization_.planFor(choices);
    plan.correctsBiases = correctsBiases_;
    return plan;
  }

  IntegerPlan inFloats() const {
    return {.layers = std::vector(quantization_.layers().size(), Arithmetic::Float),
            .correctsBiases = correctsBiases_};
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
  bool correctsBiases_ = false;
  Choices start_;
  /// The plans at the start, there with each `cat` in floats, and there in int16. Probes take their
  /// scales from them.
  IntegerPlan joined_;
  IntegerPlan unjoined_;
  IntegerPlan inInt16_;
  std::vector<Rounding> roundings_;
  Experiments experiments_;
};

}  // namespace

LayerSearch searchLayers(const Judging& judging, Quantization& quantization, Rewriter& rewriter) {
  return LayerSpace(judging, quantization, rewriter).search();
}

}  // namespace pt2opt::precision
