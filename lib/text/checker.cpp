#include "text/checker.h"

#include <fmt/format.h>

#include <algorithm>

#include "eval/python_math.h"
#include "infer/arguments.h"
#include "infer/propagation.h"
#include "ir/mutation.h"
#include "ir/names.h"
#include "ir/ops/higher_order.h"
#include "ir/preserved_calls.h"
#include "ir/symbolic/symbols.h"
#include "support/text.h"
#include "text/completion.h"
#include "text/interface.h"

namespace pt2opt::text {
namespace {

using Line = SourceMap::Line;

/// The parser had to guess the kind of a list whose values had no types yet.
void inferKind(Argument& argument) {
  auto* list = argument.as<List>();
  if (list == nullptr || list->items.empty()) return;
  std::ranges::for_each(list->items, inferKind);
  list->of = kindOfList(*list);
}

class Checker : public TypePropagation {
 public:
  Checker(Parsed& parsed, const SourceMap& source, const Cursor& cursor,
          const std::function<Backend&()>& backend)
      : TypePropagation(parsed.program, backend),
        parsed_(parsed),
        program_(parsed.program),
        source_(source),
        cursor_(cursor) {}

  void check() {
    if (source_.isEdited) {
      sortInputs(program_);
      checkInputs(program_, source_, cursor_);
    }
    run();
    if (source_.isEdited) {
      checkOutputs(program_, source_, cursor_);
      completeCalls(program_, source_);
      for (const std::string& fqn : dropUntrueSignatures(program_)) {
        parsed_.warnings.push_back(fmt::format(
            "{}: the call signature of '{}' no longer fits its calls, so it is not preserved",
            cursor_.path(), fqn));
      }
    }
    if (underived_ == 0) return;
    parsed_.warnings.push_back(
        firstWarning_ +
        (underived_ > 1 ? fmt::format("; so are those of {}", counted(underived_ - 1, "more call"))
                        : ""));
  }

 private:
  const Line& lineOf(const Node& call) const { return source_.lines.get(call); }
  std::optional<Place> typePlaceOf(const Value& value) const {
    return source_.declarations.get(value).type;
  }

  Error error(const Node& call, const ArgumentFault& fault) const {
    const Line& line = lineOf(call);
    return cursor_.error(fault.index ? line.arguments.at(*fault.index) : line.op, fault.cause,
                         fault.hint);
  }

  bool prepare(Node& call) override {
    const Line& line = lineOf(call);
    const bool isNew = !isExit(call) && (!line.isIntact || line.isStale);
    bool readsUntyped = false;
    call.forEachOperand([&](const Value& operand) { readsUntyped |= !typePlaceOf(operand); });
    mutate(call).editArguments([&](std::vector<NamedArgument>& arguments) {
      for (NamedArgument& named : arguments) {
        if (isNew || readsUntyped) inferKind(named.argument);
      }
    });
    if (const std::optional<ArgumentFault> fault = classifyLists(mutate(call)))
      throw error(call, *fault);
    if (!isNew) noteReshaping(call);
    return isNew;
  }

  /// Remembers an in-place call, such as `t_`, that changes the sizes of its operand.
  void noteReshaping(const Node& call) {
    const TensorType* before = call.self() != nullptr ? call.self()->tensorType() : nullptr;
    const TensorType* after = call.result() != nullptr ? call.result()->tensorType() : nullptr;
    if (namesInPlaceForm(call.family()) && before != nullptr && after != nullptr &&
        before->sizes != after->sizes)
      reshapedBy_[*call.self()] = &call;
  }

  /// A value has only one type. So once `t_` has changed a tensor's sizes, later calls have to read
  /// the result of `t_`, and not its operand.
  void checkNoneIsReshaped(const Node& call) const {
    call.forEachOperand([&](const Value& operand) {
      const Node* other = reshapedBy_.get(operand);
      if (other == nullptr || other == &call) return;
      throw error(call,
                  {{},
                   fmt::format("{} has given '{}' another shape", other->op(), operand.name()),
                   fmt::format("read '{}' instead", other->result()->name())});
    });
  }

  void retype(Value& input, const std::optional<Type>& passed) override {
    const Node& owner = *input.graph().owner();
    const std::optional<Place> written = typePlaceOf(input);
    if (!written && (!passed || std::holds_alternative<Literal>(*passed))) {
      checkHigherOrder(owner);
      throw cursor_.error(source_.declarations.get(input).start,
                          fmt::format("cannot derive the type of '{}'", input.name()),
                          "write it after the name");
    }
    if (!passed || std::holds_alternative<Literal>(*passed)) return;
    if (written && (lineOf(owner).isUnchecked || std::holds_alternative<Literal>(input.type())))
      return;
    if (!lineOf(owner).isIntact) checkAgreement(input, *passed);
    mutate(input).type = *passed;
  }

  void retype(Node& call) override {
    const Line& line = lineOf(call);
    const OperatorSchema* schema = backend().schema(call.op());
    if (schema != nullptr) bindArguments(mutate(call), *schema);
    if (line.isUnchecked) return requireTypes(call, "the line says `unchecked`");
    checkNoneIsReshaped(call);
    checkArguments(call, schema);
    const Derivation derivation = deriver().derive(call);
    if (derivation.verdict == Verdict::Refused) {
      throw cursor_.error(
          line.op, fmt::format("{} refuses these arguments: {}", call.op(), derivation.cause),
          describeOperands(call));
    }
    derivation.verdict == Verdict::Known ? adopt(derivation, call)
                                         : takeAsWritten(call, derivation.cause);
    noteReshaping(call);
  }

  void checkHigherOrder(const Node& call) const {
    const std::string_view usage = usageOfHigherOrder(call.op());
    if (usage.empty() || HigherOrderCall::of(call)) return;
    throw error(
        call,
        {{},
         fmt::format("the arguments, graphs and results of {} do not fit together", call.op()),
         fmt::format("it is {}; each graph takes all operands and returns all results", usage)});
  }

  void checkArguments(const Node& call, const OperatorSchema* schema) {
    checkHigherOrder(call);
    if (schema == nullptr) {
      if (lineOf(call).isDeclared || isPythonMath(call.op()) || HigherOrderCall::of(call)) return;
      const std::string hint = suggestOperator(call, backend());
      throw error(call, {{},
                         "there is no operator " + call.op(),
                         hint.empty() ? "declare one of your own in an `operator` line" : hint});
    }
    std::optional<ArgumentFault> fault = faultIn(call, *schema);
    if (const std::string other = fault && fault->index ? suggestOperator(call, backend()) : "";
        !other.empty())
      fault->hint = other;
    if (!fault) fault = faultInDialect(call, *schema, program_.origin);
    if (fault) throw error(call, *fault);
  }

  static std::string describeOperands(const Node& call) {
    constexpr size_t kMostListed = 8;
    std::vector<std::string> operands;
    std::string example;
    call.forEachOperand([&](const Value& operand) {
      forEachExpr(operand.type(), [&](const SymExpr& expr) {
        if (example.empty() && expr.asSymbol() && toReal(expr.hint))
          example = fmt::format("; it was tried with `symbol {} = {}`", toString(expr),
                                toString(expr.hint));
      });
      if (operands.size() < kMostListed)
        operands.push_back(operand.name() + " is " + toString(operand.type()));
    });
    return join(operands, ", ") + example;
  }

  void checkAgreement(const Value& value, const Type& derived) {
    const std::optional<Place> written = typePlaceOf(value);
    if (!written || deriver().agree(value.type(), derived)) return;
    throw cursor_.error(
        *written,
        fmt::format("'{}' is {}, not {}", value.name(), toString(derived), toString(value.type())),
        "correct the type, or leave it out");
  }

  /// Gives the call its derived types. On an edited line, the written types have to agree with
  /// them.
  void adopt(Derivation derivation, Node& call) {
    const Line& line = lineOf(call);
    if (!call.results().empty() && call.results().size() != derivation.types.size()) {
      throw cursor_.error(
          line.start,
          fmt::format("{} gives {} here, and the line names {}", call.op(),
                      counted(derivation.types.size(), "result"), call.results().size()));
    }
    for (size_t i = 0; i < call.results().size(); ++i) {
      const Value& result = *call.results()[i];
      if (!line.isIntact) checkAgreement(result, derivation.types[i]);
      if (auto* type = std::get_if<TensorType>(&derivation.types[i]);
          type != nullptr && result.tensorType() != nullptr)
        type->requiresGrad = result.tensorType()->requiresGrad && isInexact(type->dtype);
    }
    applyDerivation(derivation, mutate(call), program_, [&] {
      if (!names_) names_.emplace(program_);
      return names_->valueName(stemOf(call));
    });
    giveRanges(call);
  }

  /// Accepts the written types of a call whose types cannot be derived, and notes a warning.
  void takeAsWritten(const Node& call, const std::string& cause) {
    requireTypes(call, cause);
    if (call.results().empty() || underived_++ > 0) return;
    firstWarning_ = fmt::format("{}: the types of '{}' are taken as written, since {}",
                                cursor_.describe(lineOf(call).start), call.name(), cause);
  }

  void requireTypes(const Node& call, const std::string& cause) {
    const OperatorSchema* schema = backend().schema(call.op());
    const bool lacksResults =
        call.returns().empty() && schema != nullptr && !schema->returns.empty();
    if (lacksResults || !std::ranges::all_of(call.results(), [&](const auto& result) {
          return typePlaceOf(*result).has_value();
        })) {
      throw cursor_.error(lineOf(call).start,
                          fmt::format("cannot derive what {} gives: {}", call.op(), cause),
                          "write the type of each result, as in `y: float32[2, 3] = ...`");
    }
    giveRanges(call);
  }

  /// PyTorch needs a range for each number that depends on data.
  void giveRanges(const Node& call) {
    for (const auto& result : call.results()) {
      const auto least = result->tensorType() != nullptr ? std::optional<int64_t>(0) : std::nullopt;
      forEachLoadedExpr(result->type(), [&](const SymExpr& expr) {
        if (const std::string_view symbol = symbolDefinedBy(expr); !symbol.empty())
          program_.ranges.try_emplace(std::string(symbol),
                                      rangeBetween(least, std::nullopt, program_.origin));
      });
    }
  }

  Parsed& parsed_;
  Program& program_;
  const SourceMap& source_;
  const Cursor& cursor_;
  std::optional<NameSupply> names_;
  /// The in-place call that gave a value another shape.
  IdMap<Value, const Node*> reshapedBy_;
  /// The calls whose types could not be derived, and the warning about the first.
  size_t underived_ = 0;
  std::string firstWarning_;
};

}  // namespace

void check(Parsed& parsed, const SourceMap& source, const Cursor& cursor,
           const std::function<Backend&()>& backend) {
  Checker(parsed, source, cursor, backend).check();
}

}  // namespace pt2opt::text
