#include "edit/fixed_types.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analysis/sizes.h"
#include "infer/propagation.h"
#include "io/schema/guards.h"
#include "ir/ops/higher_order.h"
#include "ir/symbolic/symbols.h"
#include "ir/symbolic/term.h"
#include "run/inputs.h"
#include "run/signature.h"
#include "support/child_process.h"
#include "support/text.h"

namespace pt2opt {
namespace {

void forEachNumber(Type& type, FunctionRef<void(std::shared_ptr<const SymExpr>&)> visit) {
  if (auto* scalar = std::get_if<ScalarType>(&type)) visit(scalar->expr);
  auto* tensor = std::get_if<TensorType>(&type);
  if (tensor == nullptr) return;
  for (SymInt& size : tensor->sizes) visit(size.expr);
  for (SymInt& stride : tensor->strides) visit(stride.expr);
  visit(tensor->offset.expr);
}

/// Recomputes the example value of each expression: that of `s0*s1` changes once `s0` is fixed.
void renewHints(Type& type, const SymbolValues& example) {
  forEachNumber(type, [&](std::shared_ptr<const SymExpr>& expr) {
    const std::optional<Literal> hint =
        expr ? evaluate(expr->parsed().root, example) : std::nullopt;
    if (hint && *hint != expr->hint) expr = std::make_shared<SymExpr>(SymExpr{expr->text, *hint});
  });
}

/// Whether a size that was dynamic is now 0 or 1. An expression that has lost all its symbols, and
/// yet could not be evaluated, counts too.
bool hasBecomeSmall(const Type& before, const Type& now) {
  const auto isSmall = [](const std::shared_ptr<const SymExpr>& expr, double value) {
    return expr ? expr->symbols().empty() : value < 2;
  };
  if (const auto* scalar = std::get_if<ScalarType>(&now))
    return isSmall(scalar->expr, toReal(scalar->value).value_or(0));
  const std::vector<SymInt>& sizes = std::get<TensorType>(now).sizes;
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    if (std::get<TensorType>(before).sizes[dim].expr &&
        isSmall(sizes[dim].expr, static_cast<double>(sizes[dim].value)))
      return true;
  }
  return false;
}

std::set<std::string_view> dataSymbolsIn(const Type& type) {
  std::set<std::string_view> symbols;
  forEachLoadedExpr(type, [&](const SymExpr& expr) {
    std::ranges::copy_if(expr.symbols(), std::inserter(symbols, symbols.end()), isDataDependent);
  });
  return symbols;
}

/// Whether a result has a size that depends on data, and that it does not get from an operand.
bool introducesSymbol(const Node& call) {
  std::set<std::string_view> symbols;
  for (const auto& result : call.results()) symbols.merge(dataSymbolsIn(result->type()));
  call.forEachOperand([&](const Value& operand) {
    for (const std::string_view symbol : dataSymbolsIn(operand.type())) symbols.erase(symbol);
  });
  return !symbols.empty();
}

/// The branch that a `cond` is sure to take, going by the type of its condition; else null.
const Graph* sureBranchOf(const Node& node) {
  const std::optional<HigherOrderCall> call = HigherOrderCall::of(node);
  if (!call || call->kind != HigherOrderCall::Kind::Cond || node.self() == nullptr) return nullptr;
  const auto* condition = std::get_if<ScalarType>(&node.self()->type());
  if (condition == nullptr || condition->expr) return nullptr;
  return call->bodies[toReal(condition->value) != 0.0 ? 0 : 1];
}

bool isInControlFlow(const Node& call) {
  for (const Node* owner = call.graph().owner(); owner != nullptr; owner = owner->graph().owner()) {
    const std::optional<HigherOrderCall> known = HigherOrderCall::of(*owner);
    if (!known || !known->isRegion()) return true;
  }
  return false;
}

class TypeFixer final : public TypePropagation {
 public:
  explicit TypeFixer(Rewriter& rewriter)
      : TypePropagation(rewriter.edits().program(),
                        [&]() -> Backend& { return rewriter.backend(); }),
        program_(rewriter.program()),
        edits_(rewriter.edits()),
        analysis_(rewriter.analysis()) {}

  /// Returns the calls whose types could only be guessed.
  std::vector<const Node*> fix(const SymbolValues& symbols) {
    SymbolValues example = exampleSymbols(program_);
    for (const auto& [symbol, value] : symbols) example[symbol] = value;
    forEachGraph(program_.graph(), [&](const Graph& graph) {
      forEachValue(graph, [&](Value& value) { substituteIn(value, symbols, example); });
    });
    run();
    return guessed_;
  }

 private:
  struct Notes {
    /// The type before any size was fixed; set only if it may have changed.
    std::optional<Type> dynamicType;
    /// See hasBecomeSmall().
    bool isSmall = false;
    /// The derived dtype or sizes are not those that the record gives.
    bool differsFromRecord = false;
  };

  void substituteIn(Value& value, const SymbolValues& symbols, const SymbolValues& example) {
    bool mentions = false;
    forEachExpr(value.type(), [&](const SymExpr& expr) {
      for (const std::string_view symbol : expr.symbols()) mentions |= symbols.contains(symbol);
    });
    if (!mentions) return;
    const Type before = value.type();
    substitute(edits_.type(value), symbols);
    renewHints(edits_.type(value), example);
    notes_[value] = {before, hasBecomeSmall(before, value.type())};
    // An empty input gets its strides anew, since PyTorch makes a stride of `s0` 1 where `s0` is 0.
    auto* type = std::get_if<TensorType>(&edits_.type(value));
    const std::optional<Geometry> geometry = type != nullptr ? type->geometry() : std::nullopt;
    if (!value.is(InputKind::User) || !geometry || geometry->numel() > 0) return;
    for (size_t dim = 0;
         int64_t stride : recordedStrides(geometry->sizes, std::get<TensorType>(before)))
      type->strides[dim++] = {stride};
  }

  bool prepare(Node& call) override { return meetsSmallSize(call); }

  bool meetsSmallSize(const Node& call) const {
    bool isSmall = false;
    call.forEachOperand([&](const Value& operand) { isSmall |= notes_.get(operand).isSmall; });
    for (const auto& result : call.results()) isSmall |= notes_.get(*result).isSmall;
    return isSmall;
  }

  void retype(Value& input, const std::optional<Type>& passed) override {
    if (passed) setType(input, *passed);
  }

  void retype(Node& call) override {
    // To derive the types of attention means to run it, which may take long. Its sizes follow from
    // the record anyway, and no pass relies on its strides.
    if (has(call, Trait::OneFormula) && has(call, Trait::OwnLayout) && !hasUnrecordedOperands(call))
      return;
    const Derivation derivation = derive(call);
    if (derivation.verdict == Verdict::Known && derivation.types.size() == call.results().size()) {
      for (size_t i = 0; i < derivation.types.size(); ++i)
        setType(*call.results()[i], derivation.types[i]);
      return;
    }
    const bool fails = derivation.verdict != Verdict::Unknown;
    // A branch that fails at these sizes may be one that is never taken at them.
    if (fails && isInControlFlow(call)) return;
    // Some operators fail on made-up operands at any size. So the fixed sizes are to blame only if
    // the derivation succeeds at the dynamic ones.
    if (fails && askAtDynamicSizes(call, [&] { return derive(call).verdict == Verdict::Known; })) {
      throw usageError(
          fmt::format(
              "the program fails at these sizes, in '{}' ({}): {}", call.name(), call.op(),
              derivation.cause.empty() ? "it gives another number of results" : derivation.cause),
          call.metadata().sourceLine().empty() ? "" : "at " + call.metadata().sourceLine());
    }
    keepRecord(call, derivation.cause);
  }

  Derivation derive(const Node& call) {
    if (const Graph* branch = sureBranchOf(call)) {
      Derivation derivation;
      branch->exit().forEachOperand(
          [&](const Value& one) { derivation.types.push_back(one.type()); });
      if (derivation.types.size() == call.results().size()) return derivation;
    }
    Derivation derivation = deriver().derive(call);
    // With one element to go by, a size that depends on data may look as if it did not.
    const auto isStatic = [](const Type& type) { return dataSymbolsIn(type).empty(); };
    if (derivation.verdict == Verdict::Known && introducesSymbol(call) &&
        std::ranges::all_of(derivation.types, isStatic))
      return Derivation::unknown("its sizes depend on data");
    return derivation;
  }

  /// Whether an operand, or an output of one of the call's bodies, now differs from its record.
  bool hasUnrecordedOperands(const Node& call) const {
    bool differs = false;
    const auto look = [&](const Value& operand) {
      differs |= notes_.get(operand).differsFromRecord;
    };
    call.forEachOperand(look);
    for (const Graph* body : call.subgraphs()) body->exit().forEachOperand(look);
    return differs;
  }

  /// Leaves the recorded types on a call whose types cannot be derived. Throws if they were
  /// recorded for other operands, and notes the call as guessed if they may fail at 0 and 1.
  void keepRecord(const Node& call, const std::string& cause) {
    if (call.results().empty()) return;
    if (hasUnrecordedOperands(call)) {
      throw inputError(
          fmt::format("at these sizes '{}' ({}) gets other operands than export recorded, and its "
                      "types cannot be derived: {}",
                      call.name(), call.op(), cause),
          "choose sizes of 2 or more, or export at these");
    }
    const bool holds = !meetsSmallSize(call) || call.hasSubgraphs() || introducesSymbol(call) ||
                       askAtDynamicSizes(call, [&] { return holdsAtSmallSizes(call, analysis_); });
    if (!holds) guessed_.push_back(&call);
  }

  /// Answers `question` while the operands and results of the call have their old, dynamic types.
  bool askAtDynamicSizes(const Node& call, FunctionRef<bool()> question) {
    std::set<Value*> values;
    call.forEachOperand([&](Value& operand) { values.insert(&operand); });
    for (const auto& result : call.results()) values.insert(result.get());
    const auto swapTypes = [&] {
      for (Value* value : values) {
        if (std::optional<Type>& other = notes_[*value].dynamicType)
          std::swap(*other, edits_.type(*value));
      }
    };
    swapTypes();
    const bool answer = question();
    swapTypes();
    return answer;
  }

  void setType(Value& value, Type type) {
    Notes& notes = notes_[value];
    if (!notes.dynamicType) notes.dynamicType = value.type();
    auto* derived = std::get_if<TensorType>(&type);
    if (const TensorType* recorded = value.tensorType();
        recorded != nullptr && derived != nullptr) {
      derived->device = recorded->device;
      derived->requiresGrad = recorded->requiresGrad;
      derived->passthrough = recorded->passthrough;
    }
    notes.differsFromRecord = !deriver().agree(type, value.type());
    edits_.type(value) = std::move(type);
  }

  const Program& program_;
  Edits edits_;
  /// Describes the program as it was with its dynamic sizes.
  Analysis& analysis_;
  IdMap<Value, Notes> notes_;
  std::vector<const Node*> guessed_;
};

constexpr char kAgrees = '+';
constexpr char kDiffers = '-';

/// Fixes the types of the program at `symbols`, for good. Returns one letter per value, which says
/// whether its sizes then agree with the record.
std::string verdictsAt(const SymbolValues& symbols, const std::vector<Value*>& values,
                       Rewriter& rewriter) {
  rewriter.backend().setThreads(1);
  std::vector<Type> recorded;
  for (const Value* value : values) substitute(recorded.emplace_back(value->type()), symbols);
  std::string verdicts(values.size(), kAgrees);
  try {
    const bool isSure = TypeFixer(rewriter).fix(symbols).empty();
    for (size_t i = 0; i < values.size(); ++i) {
      if (!isSure || !rewriter.analysis().deriver().agree(recorded[i], values[i]->type()))
        verdicts[i] = kDiffers;
    }
  } catch (const Error& error) {
    // Where the whole program fails, there is nothing for a part to agree with.
    if (error.kind() != ErrorKind::Usage) throw;
  }
  return verdicts;
}

}  // namespace

void fixTypes(Rewriter& rewriter, const SymbolValues& symbols) {
  if (symbols.empty()) return;
  const std::vector<const Node*> guessed = TypeFixer(rewriter).fix(symbols);
  if (guessed.empty()) return;
  rewriter.report().warn(
      fmt::format("cannot derive the types of {} at sizes 0 and 1, such as '{}' ({}), so they "
                  "are those that export recorded; --check tells if that does harm",
                  counted(guessed.size(), "call"), guessed.front()->name(), guessed.front()->op()));
}

std::vector<Value*> valuesWithReliableSizes(std::vector<Value*> values, Rewriter& rewriter) {
  const Program& program = rewriter.program();
  const auto isVouchedFor = [&](const Value* value) {
    return rewriter.analysis().trustIn(*value) >= Trust::Sizes;
  };
  const Guards guards(program);
  for (const SymbolValues& symbols : smallSizes(program, exampleSymbols(program))) {
    if (std::ranges::all_of(values, isVouchedFor)) break;
    if (!guards.firstBrokenBy(symbols).empty()) continue;
    // A child process need not change the types back, and a kernel may crash in it.
    const std::string verdicts = inChildProcess([&] {
                                   return verdictsAt(symbols, values, rewriter);
                                 }).value_or(std::string(values.size(), kDiffers));
    size_t index = 0;
    std::erase_if(values, [&](const Value* value) {
      return verdicts.at(index++) == kDiffers && !isVouchedFor(value);
    });
  }
  return values;
}

}  // namespace pt2opt
