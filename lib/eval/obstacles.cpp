// Why the interpreter cannot run a call, and what the user can do about it.

#include <fmt/format.h>

#include <algorithm>

#include "eval/interpreter.h"
#include "eval/python_math.h"
#include "eval/sealed_call.h"
#include "eval/wrappers.h"
#include "ir/ops/higher_order.h"
#include "ir/ops/subclass.h"

namespace pt2opt {

bool Interpreter::isUnknown(const Datum& datum) const {
  const Tensor* tensor = datum.tensor();
  return tensor != nullptr &&
         (!tensor->hasValues() || (!spoiled_.empty() && spoiled_.contains(tensor->storage)));
}

bool givesMetaTensor(const Node& node) {
  return std::ranges::any_of(node.results(), [](const auto& result) {
    return result->tensorType() != nullptr && result->tensorType()->device.isMeta();
  });
}

std::optional<Error> Interpreter::lackOfKernel(const Node& node) {
  if (HigherOrderCall::of(node) || SealedCall::of(node) || isPythonMath(node.op()) ||
      accessedAttribute(node) != nullptr) {
    return std::nullopt;
  }
  const std::string op = operatorCalledBy(node);
  const OperatorSchema* schema = backend_.schema(op);
  if (onlyPrints(op) || (schema != nullptr && !schema->isExternal)) return std::nullopt;
  if (schema != nullptr) return inputError(op + " reaches outside its tensors, so it is never run");
  if (op.starts_with("aten.") && !seriesGap_.empty())
    return inputError(
        op + " is missing: " + seriesGap_,
        "install pt2opt with pip beside that PyTorch, or check the rest with --stub-op " + op);
  return inputError(
      op + " is not an operator that pt2opt can run",
      node.hasSubgraphs() || !node.callsOperator()
          ? ""
          : fmt::format(
                "--load-ops LIB loads its CPU kernel, which --pure-op GLOB also lets passes use; "
                "--stub-op {} checks the rest without it",
                op));
}

std::optional<Error> Interpreter::lackOfValues(const Node& node) const {
  const std::optional<HigherOrderCall> call = HigherOrderCall::of(node);
  if (call && call->isRegion()) return std::nullopt;
  std::optional<Error> lack;
  node.forEachOperand([&](const Value& operand) {
    const Datum& datum = values_.get(operand).value();
    if (lack || !isUnknown(datum)) return;
    if (!datum.innerTensors) {
      lack = inputError(fmt::format("'{}' has no values", operand.name()));
    } else if (!node.hasSubgraphs() && accessedAttribute(node) == nullptr) {
      lack = inputError(
          fmt::format("'{}' is a tensor subclass, whose operators are Python code", operand.name()),
          "run_decompositions() before saving leaves only the tensors in it");
    }
  });
  if (!lack && givesMetaTensor(node)) lack = inputError("its result is on the meta device");
  return lack;
}

}  // namespace pt2opt
