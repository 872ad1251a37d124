#pragma once

#include <bitset>
#include <string>
#include <string_view>
#include <vector>

#include "ir/ops/traits.h"

namespace pt2opt {

/// How measure/flops.cpp counts the work of an operator.
enum class FlopFormula : uint8_t {
  None,
  Product,
  /// A product whose first argument is added to it.
  AddedProduct,
  Inner,
  TensorDot,
  Einsum,
  Distances,
  Convolution,
  ConvolutionBackward,
  Attention,
  RecurrentLayers,
  RecurrentCell,
  RecurrentLayer,
};

/// All that pt2opt knows of an operator without LibTorch. It is worked out once for each operator,
/// and every call of that operator points to it.
struct OpInfo {
  /// For a `target` as a file spells it. The result lasts as long as the process.
  static const OpInfo& of(std::string_view target);
  /// For an `op` such as "aten.add.Tensor".
  static const OpInfo& ofOperator(std::string_view op) {
    return of("torch.ops." + std::string(op));
  }
  /// That of the exit of a graph.
  static const OpInfo& none();

  bool has(Trait trait) const { return traits[static_cast<size_t>(trait)]; }

  /// As the file spells it: "torch.ops.aten.add.Tensor".
  std::string target;
  /// The same in every dialect: "aten.add.Tensor", "higher_order.cond", "_operator.mul".
  std::string op;
  /// `op` without its overload: "aten.add".
  std::string family;
  /// `family` without "aten."; empty for any other namespace.
  std::string atenName;
  /// Like `atenName`, but "permute" for `permute_copy`, the copying form of a view.
  std::string viewName;
  /// Like `atenName`, but "add" for the in-place `add_`.
  std::string nameOutOfPlace;
  /// It is a registered operator, rather than some Python function.
  bool isOperator = false;
  std::bitset<kTraitCount> traits;
  FlopFormula flops = FlopFormula::None;
  /// For an operator of one kind of device, the one that every device has; else empty. That takes
  /// the same arguments, and gives the first of its results.
  std::string_view generalForm;
};

/// Whether an operator is named as the in-place form of another: "aten.add_", not "aten.__and__".
bool namesInPlaceForm(std::string_view family);

/// The names and patterns in the table of traits, with their namespaces.
std::vector<std::string> operatorsWithTraits();

}  // namespace pt2opt
