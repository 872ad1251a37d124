#include "measure/flops.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>
#include <span>

#include "ir/named_arguments.h"
#include "ir/names.h"
#include "ir/wrapped_call.h"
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

/// Each element of the result is a dot product with a row of the operand at `kLeft`.
template <size_t kLeft>
int64_t matrixProduct(const SizedCall& call) {
  // PyTorch multiplies by a vector in another way, which its counter does not see.
  if (call.sizesAt(kLeft + 1).size() < 2) return 0;
  return productOf({numelOf(call.result()), sizeOf(call.sizesAt(kLeft), -1)});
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
  const Argument* path = call.node.argument("path");
  if (equation == nullptr) return 0;
  return multiplicationsOfEinsum(*equation, call.allSizesAt(1),
                                 path != nullptr ? path->integers().value_or(Dims()) : Dims());
}

/// PyTorch computes Euclidean distances by a matrix product, with two more numbers in each row. By
/// default it does so only for more than 25 rows.
int64_t distances(const SizedCall& call) {
  constexpr int64_t kMostRowsWithout = 25;
  const Dims result = call.result();
  const double mode = passedNumber(call.node, "compute_mode").value_or(0);
  const bool isEuclidean = passedNumber(call.node, "p").value_or(2) == 2;
  const bool hasManyRows = std::max(sizeOf(result, -1), sizeOf(result, -2)) > kMostRowsWithout;
  if (!isEuclidean || !(mode == 1 || (mode == 0 && hasManyRows))) return 0;
  return productOf({numelOf(result), sizeOf(call.sizesAt(0), -1) + 2});
}

bool saysTransposed(const SizedCall& call) {
  const Argument* flag = call.node.argument("transposed");
  return contains(call.node.family(), "transpose") ||
         (flag != nullptr && flag->literal<bool>() != nullptr && *flag->literal<bool>());
}

/// Each element of the output meets one filter; of the input, if the convolution is transposed.
int64_t convolution(const SizedCall& call) {
  const Dims swept = saysTransposed(call) ? call.sizesAt(0) : call.result();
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
  return productOf({gradients, numelOf(call.sizesAt(saysTransposed(call) ? 1 : 0)),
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

/// `kWeights` is the place of the weight for the input. That for the state follows it.
template <size_t kWeights>
int64_t recurrentLayer(const SizedCall& call) {
  return productOf({numelWithout(call.sizesAt(0), -1),
                    numelOf(call.sizesAt(kWeights)) + numelOf(call.sizesAt(kWeights + 1))});
}

using Formula = int64_t (*)(const SizedCall&);

/// Names are without overloads, and in `aten` unless they have a namespace.
constexpr auto kFormulas = std::to_array<std::pair<Formula, std::string_view>>({
    {matrixProduct<0>,
     "mm bmm matmul linalg_matmul linear _int_mm _scaled_mm _weight_int8pack_mm "
     "_weight_int4pack_mm _weight_int4pack_mm_for_cpu"},
    {matrixProduct<1>, "addmm addmm_ baddbmm baddbmm_ _addmm_activation"},
    {inner, "inner"},
    {tensorDot, "tensordot"},
    {einsum, "einsum"},
    {distances, "cdist"},
    {convolution,
     "conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution "
     "_convolution _convolution_mode convolution_overrideable cudnn_convolution "
     "cudnn_convolution_transpose mkldnn_convolution _slow_conv2d_forward"},
    {convolutionBackward, "convolution_backward"},
    {attention,
     "scaled_dot_product_attention _scaled_dot_product_attention_math "
     "_scaled_dot_product_flash_attention _scaled_dot_product_flash_attention_for_cpu "
     "_scaled_dot_product_efficient_attention _scaled_dot_product_cudnn_attention "
     "_scaled_dot_product_attention_math_for_mps higher_order.flex_attention"},
    {recurrentLayers, "lstm gru rnn_tanh rnn_relu"},
    {recurrentLayer<2>, "lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell"},
    {recurrentLayer<1>, "mkldnn_rnn_layer"},
});

Formula formulaFor(std::string_view family) {
  static const auto kByFamily = [] {
    std::map<std::string, Formula, std::less<>> formulas;
    for (const auto& [formula, names] : kFormulas) {
      for (const std::string_view name : split(names, ' '))
        formulas[(contains(name, ".") ? "" : "aten.") + std::string(name)] = formula;
    }
    return formulas;
  }();
  const auto found = kByFamily.find(family);
  return found != kByFamily.end() ? found->second : nullptr;
}

}  // namespace

bool hasUncountedFlops(const std::string& op) {
  const std::string_view family = std::string_view(op).substr(0, op.rfind('.'));
  if (formulaFor(op) != nullptr || formulaFor(family) != nullptr) return false;
  const bool isOfKnownNamespace =
      isOneOf(family.substr(0, family.find('.')),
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
  const Formula formula =
      formulaFor(wrapped ? wrapped->op.substr(0, wrapped->op.rfind('.')) : call.family());
  if (formula == nullptr || call.results().empty()) return 0;
  bool hasSizes = example.geometryOf(*call.results().front()).has_value();
  call.forEachOperand([&](const Value& operand) {
    hasSizes = hasSizes && (operand.tensorType() == nullptr || example.geometryOf(operand));
  });
  if (!hasSizes) return 0;
  return productOf(
      {2, formula({call, wrapped ? wrapped->arguments : std::span(call.arguments()), example})});
}

}  // namespace pt2opt
