#include "precision/integer/int_mm_inputs.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "match/write_order.h"
#include "run/numbers.h"
#include "support/text.h"

namespace pt2opt::precision {
namespace {

/// Proves that a value has no negative element. A wrong yes would wrap such an element around.
class SignProver {
 public:
  explicit SignProver(const match::WriteOrder& writes) : writes_(writes) {}

  bool isNonNegative(const Value& value, const Node& reader, int depth = 0) {
    constexpr int kMostDepth = 32;
    const Node* call = value.producer();
    if (call == nullptr || depth == kMostDepth || writes_.isWrittenBetween(value, *call, reader))
      return false;
    if (!known_.get(value)) {
      const bool holds = givesNonNegative(*call, depth + 1);
      known_[value] = holds;
    }
    return *known_.get(value);
  }

 private:
  bool givesNonNegative(const Node& call, int depth) {
    const std::string_view name = nameOutOfPlace(call);
    if (call.quantization()) return false;
    if (isOneOf(name, {"relu", "relu6"})) return true;
    if (name == "hardtanh") {
      return call.passed("min_val").number().value_or(-1) >= 0 &&
             call.passed("max_val").number().value_or(1) >= 0;
    }
    const bool keepsSigns =
        isOneOf(name, {"cat", "clone", "contiguous", "dropout", "mean", "max_pool1d", "max_pool2d",
                       "max_pool2d_with_indices", "adaptive_avg_pool2d", "_adaptive_avg_pool2d",
                       "upsample_nearest2d", "upsample_bilinear2d", "slice"}) ||
        has(call, Trait::Permutes, Trait::Reshapes) ||
        (name == "view" && call.argument("size") != nullptr) ||
        (name == "avg_pool2d" && call.passed("divisor_override").isNone());
    if (!keepsSigns) return false;
    bool holds = true;
    call.forEachOperand([&](const Value& operand) {
      holds = holds && (operand.tensorType() == nullptr || isNonNegative(operand, call, depth));
    });
    return holds;
  }

  const match::WriteOrder& writes_;
  IdMap<Value, std::optional<bool>> known_;
};

void findSignsAndReaders(IntegerLayers& integers, Rewriter& rewriter) {
  std::vector<IntegerLayer>& layers = integers.layers;
  const Analysis& analysis = rewriter.analysis();
  const match::WriteOrder writes(rewriter.program(), analysis);
  SignProver prover(writes);
  std::map<std::pair<const Value*, Layer::Kind>, size_t> firstReaders;
  for (size_t i = 0; i < layers.size(); ++i) {
    const WeightUse& use = layers[i].use;
    size_t& first = firstReaders.try_emplace({&use.input(), use.layer.kind()}, i).first->second;
    // A module whose signature is preserved cannot read what another has computed.
    if (analysis.hasPinnedValues() ||
        writes.isWrittenBetween(use.input(), layers[first].use.last(), use.last()))
      first = i;
    layers[i].firstReader = first;
    // `torch.compile` may compute 16 bits more exactly for the elements than for their peak. Only
    // the signed integers have room for that.
    layers[i].hasUnsignedInput = use.matrix.dtype == DType::Float32 &&
                                 integers.weights[layers[i].weight].transform->isIdentity() &&
                                 prover.isNonNegative(use.input(), use.last());
  }
  // `unflatten` may run the first call of a module in the place of the others, so all have to be
  // alike.
  for (const RoundedWeight& weight : integers.weights) {
    const bool areAll = std::ranges::all_of(
        weight.layers, [&](size_t layer) { return layers[layer].hasUnsignedInput; });
    for (const size_t layer : weight.layers) layers[layer].hasUnsignedInput = areAll;
  }
}

/// Whether an input does without a rotation, as far as one can tell before any has been seen.
/// Attention takes means, which have few outliers. After a ReLU the bit of the sign is worth more.
bool needsNoRotation(const Value& input) {
  constexpr int kMostSteps = 8;
  const Node* call = input.producer();
  const auto onlyMoves = [](const Node& one) {
    return has(one, Trait::View, Trait::Regroups, Trait::Copies, Trait::Dropout) &&
           one.self() != nullptr;
  };
  for (int step = 0; step < kMostSteps && call != nullptr && onlyMoves(*call); ++step)
    call = call->self()->producer();
  return call != nullptr && (isOneOf(nameOutOfPlace(*call), {"relu", "relu6"}) ||
                             call->info().flops == FlopFormula::Attention);
}

void chooseTransform(const std::vector<size_t>& set, IntegerLayers& integers, RowSampler& samples,
                     Backend& backend) {
  std::vector<Tensor> matrices;
  int64_t outputs = 0;
  bool isLookedUp = false;
  bool needsRotation = false;
  const auto inputs = std::make_shared<std::vector<float>>();
  for (const size_t weight : set) {
    const std::vector<size_t>& layers = integers.weights[weight].layers;
    matrices.push_back(integers.layers[layers.front()].use.matrix);
    outputs += matrices.back().geometry.sizes[0];
    for (const size_t layer : layers) {
      const WeightUse& use = integers.layers[layer].use;
      isLookedUp |= use.isLookup();
      needsRotation |= use.isLinear() && !needsNoRotation(use.input());
      std::ranges::copy(samples.take(use.input()), std::back_inserter(*inputs));
    }
  }

  const int64_t columns = columnsOf(matrices.front());
  const int64_t rows = std::ssize(*inputs) / columns;
  const float largest = largestMagnitude(*inputs);
  const auto transform = std::make_shared<InputTransform>();
  if (rows >= InputTransform::kLeastRows && largest > 0 && std::isfinite(largest)) {
    const Tensor matrix = matrixOf(*inputs, columns);
    // An embedding that shares the weight would lose the columns that smoothing makes small.
    *transform = InputTransform::fittedTo(floatsIn(withoutHugeRows({matrix}, backend), backend),
                                          WeightSummary::of(matrices, 256, backend), !isLookedUp);
  } else if (needsRotation) {
    transform->block = InputTransform::blockFor(columns, outputs);
  }
  for (const size_t weight : set) {
    integers.weights[weight].transform = transform;
    if (rows > 0) integers.weights[weight].samples = inputs;
  }
}

}  // namespace

void planInputs(IntegerLayers& integers, RowSampler& samples, Rewriter& rewriter) {
  for (const std::vector<size_t>& set : integers.setsOfOneTransform())
    chooseTransform(set, integers, samples, rewriter.backend());
  findSignsAndReaders(integers, rewriter);
}

}  // namespace pt2opt::precision
