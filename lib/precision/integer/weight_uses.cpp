#include "precision/integer/weight_uses.h"

#include <algorithm>
#include <map>

#include "analysis/operators.h"
#include "eval/interpreter.h"
#include "ir/ops/higher_order.h"
#include "match/constants.h"
#include "precision/integer/input_transform.h"

namespace pt2opt::precision {
namespace {

/// The stored tensor that `value` is a view of, also from inside a subgraph; else null.
const Value* storedBehind(const Value& value, const Analysis& analysis) {
  // Without a limit, a long chain of views would take quadratic time.
  constexpr int kMostSteps = 32;
  const Value* link = &value;
  for (int step = 0; step < kMostSteps && link != nullptr; ++step) {
    if (link->isStored()) return link;
    const Node* call = link->producer();
    const bool isView = call != nullptr && analysis.effects(*call).isView();
    const Effects::Alias* alias = isView ? analysis.effects(*call).aliasOf(*link) : nullptr;
    link = alias != nullptr ? alias->operand : analysis.boundTo(*link);
  }
  return nullptr;
}

bool hasDequantizedWeight(const Node& call) {
  const std::optional<Layer> layer = Layer::of(call);
  const Node* source = layer && layer->weight() != nullptr ? layer->weight()->producer() : nullptr;
  return source != nullptr && isDequantize(*source);
}

class Finder {
 public:
  Finder(Rewriter& rewriter, bool takesConvolutions, FunctionRef<Obstacle(const WeightUse&)> judge)
      : rewriter_(rewriter),
        analysis_(rewriter.analysis()),
        constants_(rewriter.program(), analysis_, rewriter.backend()),
        takesConvolutions_(takesConvolutions),
        judge_(judge) {}

  std::vector<WeightUse> run() {
    IdMap<Node, size_t> places;
    size_t count = 0;
    forEachNode(rewriter_.program().graph(), [&](Node& call) {
      places[call] = count++;
      noteReads(call, accept(call));
    });
    // A layer's new calls go in front of its last call, and a later layer may reuse some of them.
    std::ranges::sort(uses_, {}, [&](const WeightUse& use) { return places.get(use.last()); });
    std::erase_if(uses_, [&](const WeightUse& use) {
      const auto other = otherReaders_.find(identityOf(*use.stored));
      if (other == otherReaders_.end()) return false;
      rewriter_.report().kept(use.call(), Reason::SharedArgument,
                              "'" + other->second->name() + "' needs the weight as it is");
      return true;
    });
    for (WeightUse& use : uses_) use.typeChecks = typeChecks_[identityOf(*use.stored)];
    return std::move(uses_);
  }

 private:
  WeightIdentity identityOf(const Value& stored) {
    return precision::identityOf(rewriter_.program().storedFor(stored).tensor);
  }

  /// Records `call` if it is a layer that may be quantized, and then returns the operand that holds
  /// its weight. Otherwise returns null.
  const Value* accept(Node& call) {
    if (has(call, Trait::SumsProducts) && hasDequantizedWeight(call)) {
      rewriter_.report().kept(call, Reason::Dequantize, "it is quantized already");
      return nullptr;
    }
    if (isConvolution(call) && !takesConvolutions_) {
      rewriter_.report().kept(
          call, Reason::Unsupported,
          "convolutions are quantized only by for=x86 and for=xnnpack:activations=static");
      return nullptr;
    }
    const std::optional<Layer> layer =
        call.op().ends_with(".default") || isConvolution(call) ? Layer::of(call) : std::nullopt;
    const Value* weight = !layer                ? nullptr
                          : isConvolution(call) ? layer->weight()
                                                : layer->matrix();
    if (weight == nullptr || layer->input() == nullptr || layer->input() == layer->weight())
      return nullptr;
    WeightUse use{.layer = *layer, .stored = storedBehind(*weight, analysis_)};
    // An earlier `quantize` has put it there, and it is no layer of the model.
    if (use.stored != nullptr && use.stored->spec()->fqn.starts_with(kRotationName)) return nullptr;
    if (use.stored == nullptr && layer->isPlainProduct() &&
        constants_.whyNotConstant(*weight) == Reason::NotConstant)
      return nullptr;

    Obstacle obstacle = readWeight(use, *weight);
    if (!obstacle) obstacle = whyNotALayer(use);
    if (!obstacle) obstacle = judge_(use);
    if (obstacle) {
      rewriter_.report().kept(call, obstacle.reason, std::move(obstacle.detail));
      return nullptr;
    }
    use.views = replaceableViews(*layer);
    uses_.push_back(std::move(use));
    return layer->weight();
  }

  Obstacle readWeight(WeightUse& use, const Value& weight) {
    if (const Reason reason = constants_.whyNotConstant(weight); reason != Reason::None)
      return {reason};
    if (use.stored == nullptr) return {Reason::NotConstant};
    const std::optional<Tensor> matrix = constants_.tensorOf(weight);
    if (!matrix || matrix->geometry.sizes.size() < 2) return {Reason::Failed};
    use.matrix = *matrix;
    for (Dims* dims : {&use.matrix.geometry.sizes, &use.matrix.geometry.strides}) {
      if (!use.isConvolution()) dims->erase(dims->begin(), dims->end() - 2);
      if (use.layer.outputAxis() == 1) std::swap((*dims)[0], (*dims)[1]);
    }
    return {};
  }

  Obstacle whyNotALayer(const WeightUse& use) {
    const Node& call = use.call();
    if (const Reason reason = analysis_.whyUntouchable(call); reason != Reason::None)
      return {reason};
    if (call.quantization()) return {Reason::Dequantize};
    const TensorType* result = call.result()->tensorType();
    if (optionsAround(call).autocast || result == nullptr || result->dtype != use.matrix.dtype)
      return {Reason::Unsupported, "it runs under autocast"};
    if (analysis_.trustIn(*use.layer.input()) < Trust::Rank ||
        use.layer.input()->tensorType()->layout != Layout::Strided)
      return {Reason::Unsupported, "its input is sparse, or has no fixed rank"};
    if (use.layer.groups() == 0) return {Reason::Unsupported, "its groups are not a number"};
    if (use.layer.isScaled()) return {Reason::Unsupported, "it scales its product or its bias"};
    return {};
  }

  std::optional<Layer::BatchViews> replaceableViews(const Layer& layer) const {
    const std::optional<Layer::BatchViews> views = layer.batchViews();
    const auto isWritten = [&](const Value* value) {
      return value != nullptr && analysis_.facts(*value).isWritten;
    };
    const bool areReplaceable = views && analysis_.whyUntouchable(*views->after) == Reason::None &&
                                analysis_.trustIn(*views->before->self()) >= Trust::Sizes &&
                                !isWritten(views->before->self()) && !isWritten(layer.bias());
    return areReplaceable ? views : std::nullopt;
  }

  /// Records which stored tensors the call needs unquantized, or only checks the type of.
  void noteReads(const Node& call, const Value* acceptedWeight) {
    if (HigherOrderCall::of(call) || analysis_.effects(call).isView()) return;
    call.forEachOperand([&](const Value& operand) {
      const Value* stored = &operand != acceptedWeight ? storedBehind(operand, analysis_) : nullptr;
      if (stored == nullptr) return;
      if (has(call, Trait::ChecksType) && analysis_.whyUntouchable(call) == Reason::None) {
        typeChecks_[identityOf(*stored)].push_back(&call);
      } else {
        otherReaders_.try_emplace(identityOf(*stored), &call);
      }
    });
  }

  Rewriter& rewriter_;
  const Analysis& analysis_;
  match::Constants constants_;
  bool takesConvolutions_;
  FunctionRef<Obstacle(const WeightUse&)> judge_;
  std::vector<WeightUse> uses_;
  std::map<WeightIdentity, const Node*> otherReaders_;
  std::map<WeightIdentity, std::vector<const Node*>> typeChecks_;
};

}  // namespace

std::vector<WeightUse> findWeightUses(Rewriter& rewriter, bool takesConvolutions,
                                      FunctionRef<Obstacle(const WeightUse&)> judge) {
  return Finder(rewriter, takesConvolutions, judge).run();
}

}  // namespace pt2opt::precision
