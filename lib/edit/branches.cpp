#include "edit/branches.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "edit/autocast.h"
#include "eval/interpreter.h"
#include "infer/renewal.h"
#include "ir/higher_order.h"
#include "ir/traits.h"

namespace pt2opt {
namespace {

constexpr std::string_view kModuleStack = "nn_module_stack";

/// Computes a condition that follows from constants.
class Decider {
 public:
  explicit Decider(Rewriter& rewriter)
      : program_(rewriter.program()), analysis_(rewriter.analysis()), backend_(rewriter.backend()) {
    forEachNode(program_.graph(), [&](const Node& node) {
      bool isConstant = mayCompute(node);
      node.forEachOperand([&](const Value& operand) { isConstant &= isKnown(operand); });
      for (const auto& result : node.results())
        isComputable_[*result] = isConstant && !analysis_.facts(*result).isWritten;
      if (isConstant) computable_.push_back(&node);
    });
  }

  /// The stored inputs that the last truthOf() read.
  const std::vector<const Value*>& readInputs() const { return readInputs_; }

  /// Nothing if the condition cannot be computed ahead of time.
  std::optional<bool> truthOf(const Argument& condition) {
    readInputs_.clear();
    if (const auto* literal = condition.as<Literal>()) return toReal(*literal) != 0.0;
    if (condition.value() == nullptr || !isKnown(*condition.value())) return std::nullopt;
    try {
      Datum datum = compute(*condition.value());
      if (datum.tensor() != nullptr) datum = backend_.apply("aten.is_nonzero.default", {datum});
      return toReal(datum.asLiteral()) != 0.0;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Input) throw;
      return std::nullopt;  // The call stays, and raises the error when the program runs.
    }
  }

 private:
  const Value& outermost(const Value& value) const {
    const Value* outer = &value;
    while (analysis_.boundTo(*outer) != nullptr) outer = analysis_.boundTo(*outer);
    return *outer;
  }

  bool mayCompute(const Node& node) const {
    return !isUnderAutocast(node) && !node.hasSubgraphs() && analysis_.effects(node).isPure() &&
           analysis_.whyUntouchable(node) == Reason::None &&
           !has(node, Trait::LeavesUninitialized, Trait::DependsOnMachine);
  }

  bool isKnown(const Value& value) const {
    return analysis_.frozenInput(value) != nullptr || isComputable_.get(outermost(value));
  }

  /// Runs just the calls that `wanted` depends on.
  Datum compute(const Value& wanted) {
    IdMap<Value, bool> isNeeded;
    isNeeded[outermost(wanted)] = true;
    std::vector<const Node*> needed;
    for (const Node* node : computable_ | std::views::reverse) {
      if (std::ranges::none_of(node->results(),
                               [&](const auto& one) { return isNeeded.get(*one); }))
        continue;
      needed.push_back(node);
      node->forEachOperand([&](const Value& operand) { isNeeded[outermost(operand)] = true; });
    }
    IdMap<Value, Datum> data;
    const auto lookup = [&](const Value& value) {
      const Value& origin = outermost(value);
      if (origin.isStored()) readInputs_.push_back(&origin);
      return origin.isStored() ? Datum{program_.storedFor(origin).tensor} : data.get(origin);
    };
    Interpreter interpreter(backend_, {});
    for (const Node* node : needed | std::views::reverse) {
      std::vector<Datum> results = interpreter.evaluate(*node, lookup, {});
      for (size_t i = 0; i < results.size(); ++i) data[*node->results()[i]] = std::move(results[i]);
    }
    return lookup(wanted);
  }

  const Program& program_;
  Analysis& analysis_;
  Backend& backend_;
  IdMap<Value, bool> isComputable_;
  /// In execution order.
  std::vector<const Node*> computable_;
  std::vector<const Value*> readInputs_;
};

/// Renames whatever in the branch would clash with a name in the graph of `cond`, and gives the
/// module stack of `cond` to the calls that lack it.
void prepareToMoveOut(Graph& branch, const Node& cond, NameSupply& supply) {
  std::set<std::string> taken;
  forEachValue(cond.graph(), [&](const Value& value) { taken.insert(value.name); });
  for (const Node& node : cond.graph().nodes()) {
    taken.insert(node.ownName);
    for (const NamedArgument& named : node.arguments()) {
      if (const auto* subgraph = named.argument.as<Subgraph>()) taken.insert(subgraph->name);
    }
  }
  const auto makeFree = [&](std::string& name) {
    for (const std::string wanted = name; !name.empty() && !taken.insert(name).second;)
      name = supply.valueName(wanted);
  };
  const std::string_view stack = cond.metadata.get(kModuleStack);
  for (Node& node : branch.nodes()) {
    const bool isNamedByResult = node.result() != nullptr && node.ownName == node.result()->name;
    for (const auto& result : node.results()) makeFree(result->name);
    isNamedByResult ? void(node.ownName = node.result()->name) : makeFree(node.ownName);
    node.editArguments([&](std::vector<NamedArgument>& arguments) {
      for (NamedArgument& named : arguments) {
        if (auto* subgraph = named.argument.as<Subgraph>()) makeFree(subgraph->name);
      }
    });
    if (!node.metadata.get(kModuleStack).starts_with(stack)) node.metadata.set(kModuleStack, stack);
  }
}

/// Makes the users of `value` read `other` instead, which may be a literal.
void forwardTo(Value& value, const Argument& other, Rewriter& rewriter, Renewal& renewal) {
  if (Value* source = other.value()) {
    if (toString(value.type) != toString(source->type)) renewal.markChanged(*source);
    return value.replaceUsesWith(*source);
  }
  while (value.isUsed()) {
    rewriter.rewire(*(*value.uses().begin()).user(), [&](const Value& operand) {
      return &operand == &value ? std::optional(other) : std::nullopt;
    });
  }
}

void takeBranch(Node& cond, bool isTrue, Rewriter& rewriter, Renewal& renewal) {
  const HigherOrderCall call = HigherOrderCall::of(cond).value();
  Graph& branch = *call.bodies[isTrue ? 0 : 1];
  prepareToMoveOut(branch, cond, rewriter.names());
  for (size_t i = 0; i < call.operands.size(); ++i)
    forwardTo(*branch.inputs()[i], *call.operands[i], rewriter, renewal);
  cond.graph().takeCalls(branch, cond);
  auto result = cond.results().begin();
  for (const NamedArgument& output : branch.outputs()) {
    if (output.argument.literal<None>() == nullptr)
      forwardTo(**result++, output.argument, rewriter, renewal);
  }
  branch.exit().editArguments([](std::vector<NamedArgument>& outputs) { outputs.clear(); });
}

}  // namespace

bool takeDecidedBranches(Rewriter& rewriter) {
  std::vector<Node*> conds;
  forEachNode(rewriter.program().graph(), [&](Node& node) {
    const std::optional<HigherOrderCall> call = HigherOrderCall::of(node);
    if (call && call->kind == HigherOrderCall::Kind::Cond) conds.push_back(&node);
  });
  if (conds.empty()) return false;

  Decider decider(rewriter);
  std::vector<std::pair<Node*, bool>> decided;
  for (Node* cond : conds) {
    const std::optional<bool> isTrue = decider.truthOf(cond->arguments().front().argument);
    const Reason reason = rewriter.analysis().whyUntouchable(*cond);
    if (!isTrue) continue;
    if (reason != Reason::None) {
      rewriter.remarkKept(*cond, reason);
      continue;
    }
    std::vector<Sources> sources;
    for (const Value* input : decider.readInputs()) sources.push_back(rewriter.sourcesOf(*input));
    rewriter.discard(*cond, "folded", unite(sources), *isTrue ? "it is true" : "it is false");
    decided.emplace_back(cond, *isTrue);
  }
  // A `cond` whose branches give different sizes has data-dependent results. Those sizes are now
  // known, so the types downstream are derived anew.
  Renewal renewal(rewriter.program(), [&]() -> Backend& { return rewriter.backend(); });
  for (const auto& [cond, isTrue] : decided) takeBranch(*cond, isTrue, rewriter, renewal);
  renewal.run();
  return !decided.empty();
}

}  // namespace pt2opt
