#include "edit/branches.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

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
  explicit Decider(Rewriter& rewriter) : rewriter_(rewriter) {
    forEachNode(rewriter.program().graph(), [&](const Node& node) {
      bool isConstant = mayCompute(node);
      node.forEachOperand([&](const Value& operand) { isConstant &= isKnown(operand); });
      for (const auto& result : node.results())
        isComputable_[*result] = isConstant && !analysis_.facts(*result).isWritten;
    });
  }

  /// The stored tensors that a condition follows from, once truthOf() has decided it.
  Sources sourcesOf(const Argument& condition) {
    return condition.value() != nullptr ? known(*condition.value()).sources : nullptr;
  }

  /// Nothing if the condition cannot be computed ahead of time.
  std::optional<bool> truthOf(const Argument& condition) {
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
  struct Known {
    Datum datum;
    Sources sources;
  };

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

  /// For a value that is stored, or has been computed.
  Known known(const Value& value) {
    const Value& origin = outermost(value);
    if (!origin.isStored()) return computed_.get(origin).value();
    return {{rewriter_.program().storedFor(origin).tensor}, rewriter_.sourcesOf(origin)};
  }

  /// Runs the calls that `wanted` depends on, and that no earlier condition has needed.
  Datum compute(const Value& wanted) {
    const auto isLacking = [&](const Value& origin) {
      return !origin.isStored() && !computed_.get(origin);
    };
    for (std::vector pending = {&outermost(wanted)}; !pending.empty();) {
      const size_t count = pending.size();
      if (!isLacking(*pending.back())) {
        pending.pop_back();
        continue;
      }
      const Node& call = *pending.back()->producer();
      call.forEachOperand([&](const Value& operand) {
        if (isLacking(outermost(operand))) pending.push_back(&outermost(operand));
      });
      if (pending.size() == count) evaluate(call);
    }
    return known(wanted).datum;
  }

  void evaluate(const Node& call) {
    std::vector<Sources> each;
    call.forEachOperand([&](const Value& operand) { each.push_back(known(operand).sources); });
    const Sources sources = unite(each);
    std::vector<Datum> results =
        Interpreter(backend_, {})
            .evaluate(call, [&](const Value& operand) { return known(operand).datum; }, {});
    for (size_t i = 0; i < call.results().size(); ++i)
      computed_[*call.results()[i]] = {std::move(results.at(i)), sources};
  }

  Rewriter& rewriter_;
  Analysis& analysis_ = rewriter_.analysis();
  Backend& backend_ = rewriter_.backend();
  IdMap<Value, bool> isComputable_;
  IdMap<Value, std::optional<Known>> computed_;
};

using Names = std::unordered_set<std::string>;

Names namesIn(const Graph& graph) {
  Names names;
  forEachValue(graph, [&](const Value& value) { names.insert(value.name); });
  for (const Node& node : graph.nodes()) {
    names.insert(node.ownName);
    for (const NamedArgument& named : node.arguments()) {
      if (const auto* subgraph = named.argument.as<Subgraph>()) names.insert(subgraph->name);
    }
  }
  return names;
}

/// Renames whatever in the branch has a name that is `taken` in the graph of `cond`, and gives the
/// module stack of `cond` to the calls that lack it.
void prepareToMoveOut(Graph& branch, const Node& cond, Names& taken, NameSupply& supply) {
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

void takeBranch(Node& cond, bool isTrue, Names& taken, Rewriter& rewriter, Renewal& renewal) {
  const HigherOrderCall call = HigherOrderCall::of(cond).value();
  Graph& branch = *call.bodies[isTrue ? 0 : 1];
  prepareToMoveOut(branch, cond, taken, rewriter.names());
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
    rewriter.discard(*cond, "folded", decider.sourcesOf(cond->arguments().front().argument),
                     *isTrue ? "it is true" : "it is false");
    decided.emplace_back(cond, *isTrue);
  }
  // A `cond` whose branches give different sizes has data-dependent results. Those sizes are now
  // known, so the types downstream are derived anew.
  Renewal renewal(rewriter.program(), [&]() -> Backend& { return rewriter.backend(); });
  std::unordered_map<const Graph*, Names> names;
  for (const auto& [cond, isTrue] : decided) {
    const auto [taken, isNew] = names.try_emplace(&cond->graph());
    if (isNew) taken->second = namesIn(cond->graph());
    takeBranch(*cond, isTrue, taken->second, rewriter, renewal);
  }
  renewal.run();
  return !decided.empty();
}

}  // namespace pt2opt
