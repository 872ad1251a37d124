#include "measure/flops.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "ir/names.h"
#include "ir/ops/layer.h"
#include "ir/ops/wrapped_call.h"
#include "measure/einsum.h"
#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt {
namespace {

/// A call with the sizes of its tensors. Arguments go by their place, since overloads and wrappers
/// name them differently. One that is missing or no tensor has no dimensions.
struct SizedCall {
  const Argument* argumentAt(size_t place) const {
    return place < arguments.size() ? &arguments[place].argument : nullptr;
  }

  Dims sizesOf(const Value* value) const {
    return value != nullptr ? example.geometryOf(*value).value_or(Geometry()).sizes : Dims();
  }

  Dims sizesAt(size_t place) const {
    return sizesOf(argumentAt(place) != nullptr ? argumentAt(place)->value() : nullptr);
  }

  /// The sizes of each tensor in a list.
  std::vector<Dims> allSizesAt(size_t place) const {
    std::vector<Dims> all;
    if (const Argument* list = argumentAt(place)) {
      for (const Value* value : valuesIn(*list)) all.push_back(sizesOf(value));
    }
    return all;
  }

  Dims result() const { return sizesOf(node.results().front().get()); }

  const Node& node;
  std::span<const NamedArgument> arguments;
  const Example& example;
};

int64_t productOf(std::initializer_list<int64_t> factors) {
  return std::accumulate(factors.begin(), factors.end(), int64_t{1}, saturatingMultiply);
}

int64_t numelOf(Dims sizes) { return Geometry{std::move(sizes)}.numel(); }

/// Dimensions count from the back where negative, and one that is not there has size 0.
int64_t sizeOf(const Dims& sizes, int64_t dim) {
  const int64_t place = dim < 0 ? dim + std::ssize(sizes) : dim;
  return place >= 0 && place < std::ssize(sizes) ? sizes[place] : 0;
}

int64_t numelWithout(const Dims& sizes, int64_t dim) {
  return numelOf(sizes) / std::max<int64_t>(sizeOf(sizes, dim), 1);
}

// Each formula gives the number of multiplications.

/// Each element of the result is a dot product with a row of the operand at `left`.
int64_t matrixProduct(const SizedCall& call, size_t left) {
  // PyTorch multiplies by a vector in another way, which its counter does not see.
  if (call.sizesAt(left + 1).size() < 2) return 0;
  return productOf({numelOf(call.result()), sizeOf(call.sizesAt(left), -1)});
}

int64_t inner(const SizedCall& call) {
  if (call.sizesAt(1).empty() || call.result().empty()) return 0;
  return productOf({numelOf(call.result()), sizeOf(call.sizesAt(0), -1)});
}

int64_t tensorDot(const SizedCall& call) {
  const Argument* summed = call.argumentAt(2);
  const Dims sizes = call.sizesAt(0);
  // A contraction to one number is a dot product, which PyTorch's counter does not see either.
  int64_t count = call.result().empty() ? 0 : numelOf(call.result());
  for (const int64_t dim : summed != nullptr ? summed->integers().value_or(Dims()) : Dims())
    count = productOf({count, sizeOf(sizes, dim)});
  return count;
}

int64_t einsum(const SizedCall& call) {
  const Argument* first = call.argumentAt(0);
  const auto* equation = first != nullptr ? first->literal<std::string>() : nullptr;

  if (equation == nullptr) return 0;
  return multiplicationsOfEinsum(*equation, call.allSizesAt(1),
                                 call.node.passed("path").integers().value_or(Dims()));
}

/// PyTorch computes Euclidean distances by a matrix product, with two more numbers in each row. By
/// default it does so only for more than 25 rows.
int64_t distances(const SizedCall& call) {
  constexpr int64_t kMostRowsWithout = 25;
  const Dims result = call.result();
  const double mode = call.node.passed("compute_mode").number().value_or(0);
  const bool isEuclidean = call.node.passed("p").number().value_or(2) == 2;
  const bool hasManyRows = std::max(sizeOf(result, -1), sizeOf(result, -2)) > kMostRowsWithout;
  if (!isEuclidean || !(mode == 1 || (mode == 0 && hasManyRows))) return 0;
  return productOf({numelOf(result), sizeOf(call.sizesAt(0), -1) + 2});
}

/// Each element of the output meets one filter; of the input, if the convolution is transposed.
int64_t convolution(const SizedCall& call) {
  const Dims swept = isTransposedConvolution(call.node) ? call.sizesAt(0) : call.result();
  return productOf({numelOf(swept), numelWithout(call.sizesAt(1), 0)});
}

/// The gradients of the input and of the weight each cost as much as the convolution.
int64_t convolutionBackward(const SizedCall& call) {
  const Argument* mask = call.node.argument("output_mask");
  const List* wanted = mask != nullptr ? mask->as<List>() : nullptr;
  int64_t gradients = 0;
  for (size_t i = 0; wanted != nullptr && i < std::min<size_t>(wanted->items.size(), 2); ++i) {
    if (const bool* flag = wanted->items[i].literal<bool>(); flag != nullptr && *flag) ++gradients;
  }
  return productOf({gradients, numelOf(call.sizesAt(isTransposedConvolution(call.node) ? 1 : 0)),
                    numelWithout(call.sizesAt(2), 0)});
}

/// Each query meets each key and each value. A causal mask saves nothing, as in PyTorch's count.
int64_t attention(const SizedCall& call) {
  const Dims key = call.sizesAt(1);
  return productOf({numelWithout(call.result(), -1), sizeOf(key, -2),
                    sizeOf(key, -1) + sizeOf(call.sizesAt(2), -1)});
}

/// Each step of each sequence goes through every weight matrix once.
int64_t recurrentLayers(const SizedCall& call) {
  // A packed sequence has one more argument before the weights.
  const bool isPacked = call.node.argument("batch_sizes") != nullptr;
  int64_t weights = 0;
  for (const Dims& sizes : call.allSizesAt(isPacked ? 3 : 2))
    weights = saturatingAdd(weights, sizes.size() == 2 ? numelOf(sizes) : 0);
  return productOf({numelWithout(call.sizesAt(0), -1), weights});
}

/// `weights` is the place of the weight for the input. That for the state follows it.
int64_t recurrentLayer(const SizedCall& call, size_t weights) {
  return productOf({numelWithout(call.sizesAt(0), -1),
                    numelOf(call.sizesAt(weights)) + numelOf(call.sizesAt(weights + 1))});
}

int64_t multiplicationsOf(FlopFormula formula, const SizedCall& call) {
  switch (formula) {
    case FlopFormula::None: break;
    case FlopFormula::Product: return matrixProduct(call, 0);
    case FlopFormula::AddedProduct: return matrixProduct(call, 1);
    case FlopFormula::Inner: return inner(call);
    case FlopFormula::TensorDot: return tensorDot(call);
    case FlopFormula::Einsum: return einsum(call);
    case FlopFormula::Distances: return distances(call);
    case FlopFormula::Convolution: return convolution(call);
    case FlopFormula::ConvolutionBackward: return convolutionBackward(call);
    case FlopFormula::Attention: return attention(call);
    case FlopFormula::RecurrentLayers: return recurrentLayers(call);
    case FlopFormula::RecurrentCell: return recurrentLayer(call, 2);
    case FlopFormula::RecurrentLayer: return recurrentLayer(call, 1);
  }
  return 0;
}

}  // namespace

bool hasUncountedFlops(const std::string& op) {
  if (OpInfo::ofOperator(op).flops != FlopFormula::None) return false;
  const bool isOfKnownNamespace =
      isOneOf(op.substr(0, op.find('.')),
              {"aten", "prims", "export", "dim_order_ops", "quantized_decomposed", "torchao"});
  static const std::vector<std::string> kWithoutFormula = {
      "aten.linalg_multi_dot", "aten.chain_matmul", "aten.*matrix_power",
      "aten.bilinear",         "aten._trilinear",   "aten.addbmm",
      "aten.*grouped_mm",      "aten._*attention*", "aten._transformer_encoder_layer_fwd",
      "aten._cudnn_rnn"};
  return !isOfKnownNamespace || matchesOperator(kWithoutFormula, op);
}

int64_t flopsOf(const Node& call, const Example& example) {
  const std::optional<WrappedCall> wrapped = WrappedCall::of(call);
  const FlopFormula formula = (wrapped ? OpInfo::ofOperator(wrapped->op) : call.info()).flops;
  if (formula == FlopFormula::None || call.results().empty()) return 0;
  bool hasSizes = example.geometryOf(*call.results().front()).has_value();
  call.forEachOperand([&](const Value& operand) {
    hasSizes = hasSizes && (operand.tensorType() == nullptr || example.geometryOf(operand));
  });
  if (!hasSizes) return 0;
  return productOf(
      {2,
       multiplicationsOf(
           formula, {call, wrapped ? wrapped->arguments : std::span(call.arguments()), example})});
}

}  // namespace pt2opt
