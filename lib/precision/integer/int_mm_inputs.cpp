#include "precision/integer/int_mm_inputs.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "match/write_order.h"
#include "run/numbers.h"
#include "support/disjoint_sets.h"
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
        isOneOf(name,
                {"cat", "clone", "contiguous", "dropout", "mean", "max_pool1d", "max_pool2d",
                 "max_pool2d_with_indices", "adaptive_avg_pool2d", "_adaptive_avg_pool2d",
                 "upsample_nearest2d", "upsample_bilinear2d", "permute", "transpose", "slice"}) ||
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

void findSignsAndReaders(std::vector<IntegerLayer>& layers, Rewriter& rewriter) {
  const Analysis& analysis = rewriter.analysis();
  const match::WriteOrder writes(rewriter.program(), analysis);
  SignProver prover(writes);
  std::map<std::pair<const Value*, Layer::Kind>, size_t> firstReaders;
  for (size_t i = 0; i < layers.size(); ++i) {
    const WeightUse& use = layers[i].use;
    // A transform would bring negative numbers back.
    layers[i].hasUnsignedInput =
        use.isConvolution() && prover.isNonNegative(use.input(), use.last());
    size_t& first = firstReaders.try_emplace({&use.input(), use.layer.kind()}, i).first->second;
    // A module whose signature is preserved cannot read what another has computed.
    if (analysis.hasPinnedValues() ||
        writes.isWrittenBetween(use.input(), layers[first].use.last(), use.last()))
      first = i;
    layers[i].firstReader = first;
  }
}

/// The weights of linear layers, in sets that need one transform since they meet the same input.
std::vector<std::vector<size_t>> setsOfOneTransform(const IntegerLayers& integers) {
  DisjointSets sets(integers.weights.size());
  IdMap<Value, std::optional<size_t>> weightOf;
  for (const IntegerLayer& layer : integers.layers) {
    if (!layer.use.isLinear()) continue;
    std::optional<size_t>& other = weightOf[layer.use.input()];
    if (other) sets.join(*other, layer.weight);
    other = layer.weight;
  }
  return sets.listed([&](size_t weight) {
    return std::ranges::any_of(integers.weights[weight].layers,
                               [&](size_t layer) { return integers.layers[layer].use.isLinear(); });
  });
}

/// Appends every `step`-th row of the matrix.
void appendRows(const Tensor& matrix, int64_t step, std::vector<float>& rows, Backend& backend) {
  const int64_t columns = columnsOf(matrix);
  const size_t start = rows.size();
  rows.resize(start + ((matrix.geometry.sizes[0] + step - 1) / step * columns));
  forEachBlockOfRows(matrix, backend, [&](int64_t row, std::span<const float> block) {
    for (size_t at = 0; at < block.size(); at += columns, ++row) {
      if (row % step == 0) std::copy_n(&block[at], columns, &rows[start + (row / step * columns)]);
    }
  });
}

void chooseTransform(const std::vector<size_t>& set, IntegerLayers& integers, RowSampler& samples,
                     Backend& backend) {
  // With fewer rows, the means and sizes of the features would be guesses.
  constexpr int64_t kLeastInputRows = 16;
  constexpr int64_t kWeightRows = 256;
  const auto firstUseOf = [&](size_t weight) -> const WeightUse& {
    return integers.layers[integers.weights[weight].layers.front()].use;
  };
  const int64_t columns = firstUseOf(set.front()).columns();
  int64_t outputs = 0;
  bool isLookedUp = false;
  auto inputs = std::make_shared<std::vector<float>>();
  for (const size_t weight : set) {
    outputs += firstUseOf(weight).rows();
    for (const size_t layer : integers.weights[weight].layers) {
      const WeightUse& use = integers.layers[layer].use;
      isLookedUp |= use.isLookup();
      std::ranges::copy(samples.take(use.input()), std::back_inserter(*inputs));
    }
  }

  auto transform = std::make_shared<InputTransform>(InputTransform::uncalibrated(columns, outputs));
  const int64_t rows = std::ssize(*inputs) / columns;
  const float largest = largestMagnitude(*inputs);
  if (rows >= kLeastInputRows && largest > 0 && std::isfinite(largest)) {
    const Tensor matrix =
        Tensor::fromBytes(DType::Float32, {rows, columns}, bytesOfAll<float>(*inputs));
    std::vector<float> weights;
    for (const size_t weight : set)
      appendRows(firstUseOf(weight).matrix, 1 + (outputs / kWeightRows), weights, backend);
    // An embedding that shares the weight would lose the columns that smoothing makes small.
    *transform = InputTransform::fittedTo(floatsIn(withoutHugeRows({matrix}, backend), backend),
                                          weights, columns, outputs, !isLookedUp);
  }
  for (const size_t weight : set) {
    integers.weights[weight].transform = transform;
    if (rows > 0) integers.weights[weight].samples = inputs;
  }
}

}  // namespace

void planInputs(IntegerLayers& integers, RowSampler& samples, Rewriter& rewriter) {
  findSignsAndReaders(integers.layers, rewriter);
  for (const std::vector<size_t>& set : setsOfOneTransform(integers))
    chooseTransform(set, integers, samples, rewriter.backend());
}

}  // namespace pt2opt::precision
