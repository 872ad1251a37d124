#include "passes/edit/specialize/known_numbers.h"

#include "eval/python_math.h"
#include "ir/ops/higher_order.h"
#include "ir/printer.h"
#include "support/text.h"

namespace pt2opt {
namespace {

class NumberFolder {
 public:
  explicit NumberFolder(Rewriter& rewriter) : rewriter_(rewriter), analysis_(rewriter.analysis()) {}

  void run() {
    Graph& graph = rewriter_.program().graph();
    for (const auto& input : graph.inputs()) known_[*input] = recordedNumber(*input);
    fold(graph, true);
    rewire(graph.exit());
  }

 private:
  void fold(Graph& graph, bool isSureToRun) {
    for (Node& node : graph.nodes()) {
      if (const std::optional<HigherOrderCall> call = HigherOrderCall::of(node)) {
        foldBodies(node, *call, isSureToRun);
      } else if (const std::optional<Literal> number = numberGivenBy(node)) {
        foldCall(node, *number);
      } else if (!dropsCheck(node, isSureToRun) && !node.hasSubgraphs() && !isSkipped(node)) {
        rewire(node);
      }
    }
  }

  /// The operands of the call stay as they are, since its lists cannot hold literals. The sweeper
  /// removes those that no body reads any more.
  void foldBodies(Node& node, const HigherOrderCall& call, bool isSureToRun) {
    if (isSkipped(node)) return;
    const auto learnAcrossEdge = [&](const auto& values) {
      for (const auto& value : values) {
        const Value* bound = analysis_.boundTo(*value);
        // A copy, since the map may grow.
        std::optional<Literal> number = bound != nullptr ? known_.get(*bound) : std::nullopt;
        known_[*value] = std::move(number);
      }
    };
    for (Graph* body : call.bodies) {
      learnAcrossEdge(body->inputs());
      fold(*body, isSureToRun && call.isRegion());
    }
    learnAcrossEdge(node.results());
    if (call.kind != HigherOrderCall::Kind::Cond || node.self() == nullptr) return;
    if (const std::optional<Literal> condition = known_.get(*node.self())) {
      rewriter_.edits().setArgumentAt(node, 0, {*condition});
    }
  }

  void foldCall(const Node& node, const Literal& number) {
    if (const Reason reason = analysis_.whyUntouchable(node);
        reason != Reason::None && reason != Reason::Opaque) {
      return rewriter_.report().kept(node, reason);
    }
    known_[*node.result()] = number;
    rewriter_.edits().discard(node, "folded", nullptr, "it is " + toString(number));
  }

  std::optional<Literal> recordedNumber(const Value& value) const {
    const auto* scalar = std::get_if<ScalarType>(&value.type());
    const bool isSure =
        scalar != nullptr && !scalar->expr && analysis_.trustIn(value) >= Trust::Sizes;
    return isSure ? std::optional(scalar->value) : std::nullopt;
  }

  std::optional<Literal> numberIn(const Argument& argument) const {
    if (const Value* value = argument.value()) return known_.get(*value);
    return argument.as<Literal>() != nullptr ? std::optional(*argument.as<Literal>())
                                             : std::nullopt;
  }

  std::optional<Literal> numberGivenBy(const Node& node) const {
    if (node.result() == nullptr) return std::nullopt;
    // Recorded strides and offsets are only guesses, so `sym_stride` and the like stay.
    if (isOneOf(node.family(), {"aten.sym_size", "aten.sym_numel"}))
      return recordedNumber(*node.result());
    if (!isPythonMath(node.op())) return std::nullopt;
    std::vector<Literal> operands;
    for (const NamedArgument& named : node.arguments()) {
      const std::optional<Literal> operand = numberIn(named.argument);
      if (!operand) return std::nullopt;
      operands.push_back(*operand);
    }
    try {
      return callPythonMath(node.op(), operands);
    } catch (const Error&) {
      return std::nullopt;  // The call stays, and raises the error when the program runs.
    }
  }

  /// Discards the call if it is a check that always holds, and returns whether it did.
  bool dropsCheck(const Node& node, bool isSureToRun) {
    if (node.family() != "aten._assert_scalar" || node.self() == nullptr) return false;
    const std::optional<Literal> holds = known_.get(*node.self());
    if (holds && toReal(*holds) == 0.0 && isSureToRun) {
      throw usageError("the program rejects these sizes: " +
                       toString(node.arguments().back().argument));
    }
    if (!holds || toReal(*holds) == 0.0 || isSkipped(node)) return false;
    rewriter_.edits().discard(node, "removed", nullptr, "it always holds");
    return true;
  }

  bool isSkipped(const Node& node) const { return rewriter_.protection().skips(node); }

  void rewire(Node& user) {
    rewriter_.edits().rewire(user, [&](const Value& operand) -> std::optional<Argument> {
      const std::optional<Literal>& number = known_.get(operand);
      return number ? std::optional(Argument{*number}) : std::nullopt;
    });
  }

  Rewriter& rewriter_;
  Analysis& analysis_;
  IdMap<Value, std::optional<Literal>> known_;
};

}  // namespace

void foldKnownNumbers(Rewriter& rewriter) { NumberFolder(rewriter).run(); }

}  // namespace pt2opt
