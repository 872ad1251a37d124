// The higher-order operators, as PyTorch runs them eagerly.

#include <algorithm>

#include "eval/interpreter.h"
#include "ir/ops/higher_order.h"

namespace pt2opt {

std::vector<Datum> Interpreter::callHigherOrder(const Node& node, const HigherOrderCall& call,
                                                Lookup lookup, CallOptions options) {
  std::vector<Datum> operands;
  operands.reserve(call.operands.size());
  for (const Argument* operand : call.operands) operands.push_back(toDatum(*operand, lookup));
  switch (call.kind) {
    case HigherOrderCall::Kind::Cond: {
      const bool taken = isTrue(toDatum(node.arguments().front().argument, lookup));
      return run(*call.bodies[taken ? 0 : 1], std::move(operands), options);
    }
    case HigherOrderCall::Kind::WhileLoop: return loopWhile(call, std::move(operands), options);
    case HigherOrderCall::Kind::Map:
    case HigherOrderCall::Kind::Scan: return loopOverRows(call, std::move(operands), options);
    default: return run(*call.bodies.front(), std::move(operands), optionsInside(node, options));
  }
}

std::vector<Datum> Interpreter::loopWhile(const HigherOrderCall& call, std::vector<Datum> operands,
                                          const CallOptions& options) {
  bool ran = false;
  for (; isTrue(run(*call.bodies[0], operands, options).front()); ran = true) {
    countIteration();
    std::ranges::move(run(*call.bodies[1], operands, options), operands.begin());
  }
  operands.resize(call.carried);
  for (Datum& carried : operands) {
    if (!ran && carried.tensor() != nullptr) carried = backend_.apply("aten.clone", {carried});
  }
  return operands;
}

std::vector<Datum> Interpreter::loopOverRows(const HigherOrderCall& call,
                                             std::vector<Datum> operands,
                                             const CallOptions& options) {
  const Graph& body = *call.bodies.front();
  const Dims sizes = operands[call.carried].asTensor().geometry.sizes;
  if (!sizes.empty() && sizes.front() == 0 && call.kind == HigherOrderCall::Kind::Scan)
    return scanNoRows(call, std::move(operands), options);
  if (sizes.empty() || sizes.front() == 0) throw inputError("it has no rows to loop over");
  std::vector<std::vector<Datum>> rows(body.outputs().size());
  for (int64_t row = 0; row < sizes.front(); ++row) {
    countIteration();
    std::vector<Datum> inputs = operands;
    for (size_t i = call.carried; i < call.firstShared; ++i) {
      inputs[i] = backend_.apply("aten.select.int", {operands[i], 0, row});
    }
    std::vector<Datum> outputs = run(body, std::move(inputs), options);
    for (size_t i = 0; i < outputs.size(); ++i) {
      (i < call.carried ? operands[i] : rows[i].emplace_back()) = std::move(outputs[i]);
    }
  }
  operands.resize(call.carried);
  for (size_t i = call.carried; i < rows.size(); ++i) {
    const bool isNone = rows[i].front().literal() != nullptr;
    operands.push_back(isNone ? rows[i].front()
                              : backend_.apply("aten.stack", {std::move(rows[i])}));
  }
  return operands;
}

/// The body runs once, on zeros, only to tell what kind of rows it would give.
std::vector<Datum> Interpreter::scanNoRows(const HigherOrderCall& call, std::vector<Datum> operands,
                                           const CallOptions& options) {
  const auto zeros = [&](const Datum& like, const Dims& sizes) {
    return backend_.apply("aten.new_zeros", {like, sizes});
  };
  std::vector<Datum> inputs = operands;
  for (size_t i = call.carried; i < call.firstShared; ++i) {
    const Dims& sizes = operands[i].asTensor().geometry.sizes;
    if (sizes.empty()) throw inputError("it has no rows to loop over");
    inputs[i] = zeros(operands[i], {sizes.begin() + 1, sizes.end()});
  }
  std::vector<Datum> outputs = run(*call.bodies.front(), std::move(inputs), options);
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (i < call.carried) {
      outputs[i] = operands[i];
    } else if (const Tensor* row = outputs[i].tensor()) {
      Dims sizes = row->geometry.sizes;
      sizes.insert(sizes.begin(), 0);
      outputs[i] = zeros(outputs[i], sizes);
    }
  }
  return outputs;
}

void Interpreter::countIteration() {
  if (++iterations_ > mostIterations_) {
    throw inputError("loops ran past the limit of " + std::to_string(mostIterations_) +
                     " iterations");
  }
}

bool Interpreter::isTrue(const Datum& condition) {
  const Datum flag =
      condition.tensor() != nullptr ? backend_.apply("aten.is_nonzero", {condition}) : condition;
  return toReal(flag.asLiteral()).value_or(0) != 0;
}

}  // namespace pt2opt
