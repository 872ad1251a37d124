#include "precision/weight_uses.h"

#include <algorithm>
#include <map>
#include <span>

#include "eval/interpreter.h"
#include "ir/higher_order.h"
#include "ir/named_arguments.h"
#include "ir/traits.h"
#include "match/constants.h"

namespace pt2opt::precision {
namespace {

/// The names that an operator has for the parts of a layer.
struct Spelling {
  std::string_view op;
  std::string_view operand;
  std::string_view weight;
  std::string_view bias;

  /// A plain product has its weight as [in, out]. Most of those multiply two activations.
  bool isPlainProduct() const { return weight != "weight"; }
};

constexpr auto kSpellings = std::to_array<Spelling>({
    {"aten.embedding.default", "indices", "weight", ""},
    {"aten.linear.default", "input", "weight", "bias"},
    {"aten.addmm.default", "mat1", "mat2", "self"},
    {"aten.mm.default", "self", "mat2", ""},
    {"aten.bmm.default", "self", "mat2", ""},
    {"aten.matmul.default", "self", "other", ""},
});

std::span<const SymInt> sizesOf(const Value* value) {
  return value != nullptr && value->tensorType() != nullptr ? std::span(value->tensorType()->sizes)
                                                            : std::span<const SymInt>();
}

/// Core ATen may expand a weight to one copy per matrix of a batch. Returns the weight before that.
const Value* withoutBatch(const Value* weight) {
  while (sizesOf(weight).size() > 2 && weight->producer() != nullptr &&
         has(*weight->producer(), Trait::FitsBatch)) {
    const Value* source = weight->producer()->self();
    if (sizesOf(source).size() < 2 ||
        !std::ranges::equal(sizesOf(source).last(2), sizesOf(weight).last(2)))
      break;
    weight = source;
  }
  return weight;
}

/// Whether the weight is one matrix, perhaps in a batch of one that adds no dimension to the
/// result.
bool actsAsMatrix(const Value* weight, const Node& call, const Value& operand) {
  const std::span sizes = sizesOf(weight);
  if (sizes.size() <= 2) return sizes.size() == 2;
  return (atenName(call) == "matmul" || atenName(call) == "bmm") &&
         sizes.size() <= sizesOf(&operand).size() &&
         std::all_of(sizes.begin(), sizes.end() - 2, [](const SymInt& size) { return size.is(1); });
}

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

class Finder {
 public:
  Finder(Rewriter& rewriter, FunctionRef<Obstacle(const WeightUse&)> judge)
      : rewriter_(rewriter),
        analysis_(rewriter.analysis()),
        constants_(rewriter.program(), analysis_, rewriter.backend()),
        judge_(judge) {}

  std::vector<WeightUse> run() {
    IdMap<Node, size_t> places;
    size_t count = 0;
    forEachNode(rewriter_.program().graph(), [&](Node& call) {
      places[call] = count++;
      noteReads(call, accept(call));
    });
    // A layer's new calls go in front of its last call, and a later layer may reuse some of them.
    std::ranges::sort(uses_, {}, [&](const WeightUse& use) { return places.get(*use.last); });
    std::erase_if(uses_, [&](const WeightUse& use) {
      const auto other = otherReaders_.find(identityOf(*use.stored));
      if (other == otherReaders_.end()) return false;
      rewriter_.remarkKept(*use.call, Reason::SharedArgument,
                           "'" + other->second->name() + "' needs the weight as it is");
      return true;
    });
    for (const WeightUse& use : uses_) {
      for (const Node* check : typeChecks_[identityOf(*use.stored)])
        rewriter_.discard(*check, "removed", nullptr, "it checks the type of a quantized weight");
    }
    return std::move(uses_);
  }

 private:
  /// A storage and an offset in it. Tied weights share both, and neighbours in a storage do not.
  using Identity = std::pair<const Storage*, int64_t>;

  Identity identityOf(const Value& stored) {
    const Tensor& tensor = rewriter_.program().storedFor(stored).tensor;
    return {tensor.storage.get(), tensor.geometry.offset};
  }

  /// Records `call` if it is a layer that may be quantized, and then returns the operand that holds
  /// its weight. Otherwise returns null.
  const Value* accept(Node& call) {
    if (has(call, Trait::Convolution))
      rewriter_.remarkKept(call, Reason::Unsupported, "convolutions are not quantized");
    const auto spelling = std::ranges::find(kSpellings, call.op(), &Spelling::op);
    if (spelling == kSpellings.end() || call.result() == nullptr) return nullptr;
    const Value* given = passedValue(call, spelling->weight);
    const Value* weight = atenName(call) == "bmm" ? withoutBatch(given) : given;
    WeightUse use{.call = &call,
                  .last = &call,
                  .operand = passedValue(call, spelling->operand),
                  .bias = spelling->bias.empty() ? nullptr : passedValue(call, spelling->bias)};
    if (use.operand == nullptr || use.operand == given || !actsAsMatrix(weight, call, *use.operand))
      return nullptr;
    use.input = use.operand;
    use.stored = storedBehind(*weight, analysis_);
    if (use.stored == nullptr && spelling->isPlainProduct() &&
        constants_.whyNotConstant(*weight) == Reason::NotConstant)
      return nullptr;
    Obstacle obstacle = readWeight(use, *weight, spelling->isPlainProduct());
    if (!obstacle) obstacle = whyNotALayer(use);
    if (!obstacle) obstacle = judge_(use);
    if (obstacle) {
      rewriter_.remarkKept(call, obstacle.reason, std::move(obstacle.detail));
      return nullptr;
    }
    includeBatchViews(use);
    uses_.push_back(std::move(use));
    return given;
  }

  Obstacle readWeight(WeightUse& use, const Value& weight, bool isTransposed) {
    if (const Reason reason = constants_.whyNotConstant(weight); reason != Reason::None)
      return {reason};
    if (use.stored == nullptr) return {Reason::NotConstant};
    const std::optional<Tensor> matrix = constants_.tensorOf(weight);
    if (!matrix || matrix->geometry.sizes.size() < 2) return {Reason::Failed};
    use.matrix = *matrix;
    for (Dims* dims : {&use.matrix.geometry.sizes, &use.matrix.geometry.strides})
      dims->erase(dims->begin(), dims->end() - 2);
    if (isTransposed) {
      std::ranges::reverse(use.matrix.geometry.sizes);
      std::ranges::reverse(use.matrix.geometry.strides);
    }
    return {};
  }

  Obstacle whyNotALayer(const WeightUse& use) {
    const Node& call = *use.call;
    if (const Reason reason = analysis_.whyUntouchable(call); reason != Reason::None)
      return {reason};
    if (call.quantization) return {Reason::Dequantize};
    const TensorType* result = call.result()->tensorType();
    if (optionsAround(call).autocast || result == nullptr || result->dtype != use.matrix.dtype)
      return {Reason::Unsupported, "it runs under autocast"};
    if (analysis_.trustIn(*use.operand) < Trust::Rank ||
        use.operand->tensorType()->layout != Layout::Strided)
      return {Reason::Unsupported, "its input is sparse, or has no fixed rank"};
    for (const std::string_view factor : {"alpha", "beta"}) {
      const Argument* given = call.argument(factor);
      if (given != nullptr && (!given->as<Literal>() || toReal(*given->as<Literal>()) != 1.0))
        return {Reason::Unsupported, "it scales its product or its bias"};
    }
    return {};
  }

  /// Core ATen flattens a batch into rows before a product, and restores it afterwards. This makes
  /// both views part of the layer.
  void includeBatchViews(WeightUse& use) {
    const Value& product = *use.call->result();
    Node* before = use.operand->producer();
    Node* after = product.hasOneUse() ? (*product.uses().begin()).user() : nullptr;
    if (!has(*use.call, Trait::MatrixProduct) || before == nullptr || after == nullptr ||
        !has(*before, Trait::Regroups) || !has(*after, Trait::Regroups) ||
        analysis_.whyUntouchable(*after) != Reason::None || sizesOf(use.bias).size() > 1)
      return;
    Value& input = *before->self();
    const std::span from = sizesOf(&input);
    const std::span to = sizesOf(after->result());
    const auto isWritten = [&](const Value* value) {
      return value != nullptr && analysis_.facts(*value).isWritten;
    };
    if (from.size() < 2 || from.size() != to.size() || !from.back().is(use.columns()) ||
        !std::ranges::equal(from.first(from.size() - 1), to.first(to.size() - 1)) ||
        analysis_.trustIn(input) < Trust::Sizes || isWritten(&input) || isWritten(use.bias))
      return;
    use.input = &input;
    use.last = after;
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
  FunctionRef<Obstacle(const WeightUse&)> judge_;
  std::vector<WeightUse> uses_;
  std::map<Identity, const Node*> otherReaders_;
  std::map<Identity, std::vector<const Node*>> typeChecks_;
};

}  // namespace

std::vector<WeightUse> findWeightUses(Rewriter& rewriter,
                                      FunctionRef<Obstacle(const WeightUse&)> judge) {
  return Finder(rewriter, judge).run();
}

}  // namespace pt2opt::precision
