#include "match/matcher.h"

#include <fmt/format.h>

#include <algorithm>

#include "eval/default_dtype.h"
#include "match/functions.h"
#include "match/operators.h"

namespace pt2opt::match {
namespace {

using Kind = Expression::Kind;
using Parameter = OperatorSchema::Parameter;

/// An in-place call keeps the dtype of its first operand, where the plain one would widen it.
bool mayRoundInPlace(const Node& call) {
  const Value* result = call.result();
  bool mixes = result == nullptr || result->tensorType() == nullptr;
  call.forEachOperand([&](const Value& operand) {
    const TensorType* type = operand.tensorType();
    mixes = mixes || (type != nullptr && !type->sizes.empty() && type->dtype != DType::Bool &&
                      type->dtype != result->tensorType()->dtype);
  });
  return mixes;
}

/// Backtracking with continuations: each step is given the rest of the search as `next`, and
/// returns true only if that succeeds too. So a step can still try another choice when a later step
/// fails.
class Search {
 public:
  Search(const Clause& clause, Node& root, const Analysis& analysis, Constants& constants,
         const SearchHooks& hooks)
      : match_{&clause, &root}, around_{analysis, constants, match_}, hooks_(hooks) {}

  bool run() {
    return std::ranges::any_of(match_.root->results(), [&](const auto& result) {
      return matchClause(*match_.clause, {result.get()},
                         [&](const Frame& /*frame*/) { return hooks_.accept(match_); });
    });
  }

 private:
  /// One use of a clause. Its slot i is `match_.names[base + i]`.
  struct Frame {
    const Clause& clause;
    size_t base;
  };

  /// The rest of the search.
  using Next = FunctionRef<bool()>;

  /// Runs `work`, and forgets all that it has bound and found if it fails.
  bool attempt(Next work) {
    const size_t bindings = trail_.size();
    const size_t names = match_.names.size();
    const size_t calls = match_.calls.size();
    const size_t assumptions = match_.assumptions.size();
    if (work()) return true;
    for (; trail_.size() > bindings; trail_.pop_back()) match_.names[trail_.back()].reset();
    match_.names.resize(names);
    match_.calls.resize(calls);
    match_.assumptions.resize(assumptions);
    return false;
  }

  bool matchClause(const Clause& clause, const Bound& result,
                   FunctionRef<bool(const Frame&)> next) {
    return attempt([&] {
      const Frame frame{clause, match_.names.size()};
      match_.names.resize(frame.base + clause.names.size());
      match_.names[frame.base + clause.result] = result;
      return matchLines(frame, clause.lines.size(),
                        [&] { return meetsConditions(frame) && next(frame); });
    });
  }

  /// Matches the first `count` lines of the clause, last line first.
  bool matchLines(const Frame& frame, size_t count, Next next) {
    if (count == 0) return next();
    if (++steps_ > limits::kRuleSteps) {
      throw usageError(
          fmt::format("{}: there are too many ways to look for {} at '{}'",
                      match_.clause->position.describe(), match_.clause->name, match_.root->name()),
          "give its patterns fewer spellings, or split it");
    }
    const Line& line = frame.clause.lines[count - 1];
    const auto rest = [&] { return matchLines(frame, count - 1, next); };
    const Bound result = resultOf(line, frame);
    if (line.isAssignment())
      return attempt([&] { return unify(line.arguments.front(), result, frame) && rest(); });
    if (line.pattern != nullptr) return matchPattern(line, result, frame, rest);
    Node* call = result.value() != nullptr ? result.value()->producer() : nullptr;
    return call != nullptr && !call->quantization() && matchCall(line, *call, frame, rest);
  }

  /// What a later line has bound one of this line's results to; for a call that gives a list, the
  /// first item. The parser has checked that every line leads to the clause's result.
  Bound resultOf(const Line& line, const Frame& frame) const {
    std::optional<Bound> found;
    for (const Expression& result : line.results) {
      forEachName(result, [&](size_t slot) {
        if (!found) found = match_.names[frame.base + slot];
      });
    }
    const Bound::List* items = line.overloads.empty() ? nullptr : found.value().list();
    return items != nullptr && !items->empty() ? items->front() : found.value();
  }

  /// Tries each spelling in a frame of its own, and then unifies the line's arguments with what
  /// that spelling has found for its parameters.
  bool matchPattern(const Line& line, const Bound& result, const Frame& outer, Next next) {
    const auto handBack = [&](const Frame& inner) {
      for (size_t i = 0; i < line.arguments.size(); ++i) {
        const Bound& found = match_.names[inner.base + inner.clause.parameters[i]].value();
        if (!unify(line.arguments[i], found, outer)) return false;
      }
      return next();
    };
    return std::ranges::any_of(line.pattern->clauses, [&](const Clause& spelling) {
      return matchClause(spelling, result, handBack);
    });
  }

  bool matchCall(const Line& line, Node& call, const Frame& frame, Next next) {
    auto overload = std::ranges::find(line.overloads, call.op(), &Line::Overload::op);
    if (overload == line.overloads.end() && namesInPlaceForm(call.family()))
      overload = std::ranges::find(line.overloads, functionalOp(call), &Line::Overload::op);
    if (overload == line.overloads.end()) return false;
    const auto inOrder = [&](bool isSwapped) {
      return attempt([&] {
        if (!match_.contains(call)) match_.calls.push_back(&call);
        return unifyResults(line, call, frame) &&
               (overload->schema != nullptr
                    ? unifyArguments(line, *overload, call, isSwapped, frame)
                    : unifyAsWritten(line, call, frame)) &&
               next();
      });
    };
    const Argument* alpha = call.argument("alpha");
    const bool commutes = has(call, Trait::Commutes) &&
                          (alpha == nullptr || Bound::of(*alpha).value_or(Bound()).number() == 1.0);
    return inOrder(false) || (commutes && inOrder(true));
  }

  bool unifyResults(const Line& line, const Node& call, const Frame& frame) {
    if (line.results.size() != call.returns().size()) return false;
    for (size_t i = 0; i < line.results.size(); ++i) {
      if (!unify(line.results[i], Bound::ofReturn(call, i), frame)) return false;
    }
    return true;
  }

  /// Compares the line with the call, parameter by parameter. An argument that either leaves out
  /// stands for its default. With `isSwapped`, the call's first two arguments change places.
  bool unifyArguments(const Line& line, const Line::Overload& overload, const Node& call,
                      bool isSwapped, const Frame& frame) {
    const std::vector<Parameter>& parameters = overload.schema->parameters;
    const auto given = overload.schema->bind(call);
    if (!given) return false;
    for (size_t i = 0; i < parameters.size(); ++i) {
      const size_t from = isSwapped && i < 2 ? 1 - i : i;
      const Argument* passed = (*given)[from];
      const std::optional<size_t> written = overload.argumentFor[i];
      if (!written && (line.takesAnyRest || passed == nullptr)) continue;
      const std::optional<Datum>& byDefault = parameters[from].spelledDefault;
      const std::optional<Bound> actual = passed != nullptr ? Bound::of(*passed)
                                          : byDefault       ? std::optional(Bound::of(*byDefault))
                                                            : std::nullopt;
      if (!actual) return false;
      const bool fits =
          written
              ? unifyArgument(line.arguments[*written], *actual, parameters[i], call, frame)
              : byDefault && isSameArgument(Bound::of(*byDefault), *actual, parameters[i], call);
      if (!fits) return false;
    }
    return true;
  }

  /// Like unify(), but literals are compared by what they mean to this parameter of the call.
  bool unifyArgument(const Expression& wanted, const Bound& actual, const Parameter& parameter,
                     const Node& call, const Frame& frame) {
    if (wanted.kind == Kind::Literal || (parameter.kind.repeatsItem && isListOfLiterals(wanted)))
      return isSameArgument(*evaluate(wanted, {}, around_), actual, parameter, call);
    return unify(wanted, actual, frame);
  }

  static bool isListOfLiterals(const Expression& expression) {
    return expression.kind == Kind::List &&
           std::ranges::all_of(expression.operands,
                               [](const Expression& item) { return item.kind == Kind::Literal; });
  }

  /// Whether the call would do the same with the literals `wanted` in the place of `actual`. For a
  /// kernel size, say, `[2, 2]` is the same as `2`.
  bool isSameArgument(const Bound& wanted, const Bound& actual, const Parameter& parameter,
                      const Node& call) const {
    const auto shortest = [&](const Bound& bound) {
      const auto isFirst = [&](const Bound& item) { return isSame(item, bound.list()->front()); };
      const bool repeats = parameter.kind.repeatsItem && bound.list() != nullptr &&
                           !bound.list()->empty() && std::ranges::all_of(*bound.list(), isFirst);
      return repeats ? bound.list()->front() : bound;
    };
    // Beside floats, `2` and `2.0` do the same. Beside integers, they give different dtypes.
    const bool mayPromote = wanted.number() && actual.number() &&
                            wanted.literal()->index() != actual.literal()->index() &&
                            parameter.kind.item != OperatorSchema::Kind::Item::Float;
    return isSame(shortest(wanted), shortest(actual)) && (!mayPromote || takesFloatTensor(call));
  }

  /// For an operator without a schema. No defaults are known, so arguments are compared one to one.
  bool unifyAsWritten(const Line& line, const Node& call, const Frame& frame) {
    const std::vector<NamedArgument>& given = call.arguments();
    if (line.takesAnyRest ? given.size() < line.arguments.size()
                          : given.size() != line.arguments.size())
      return false;
    for (size_t i = 0; i < line.arguments.size(); ++i) {
      const Argument* argument =
          line.keywords[i].empty() ? &given[i].argument : call.argument(line.keywords[i]);
      const std::optional<Bound> actual = argument != nullptr ? Bound::of(*argument) : std::nullopt;
      if (!actual || !unify(line.arguments[i], *actual, frame)) return false;
    }
    return true;
  }

  bool isSame(const Bound& a, const Bound& b) const {
    return areEqual(a, b, around_.analysis) == true;
  }

  /// Binds the new names of a template to the parts of `actual`, and compares all else.
  bool unify(const Expression& wanted, const Bound& actual, const Frame& frame) {
    if (wanted.kind == Kind::Anything) return true;
    if (wanted.kind == Kind::Literal) return isSame({wanted.literal}, actual);
    if (wanted.kind == Kind::List) {
      return actual.list() != nullptr &&
             std::ranges::equal(wanted.operands, *actual.list(),
                                [&](const Expression& item, const Bound& part) {
                                  return unify(item, part, frame);
                                });
    }
    std::optional<Bound>& named = match_.names[frame.base + wanted.slot];
    if (named) return isSame(*named, actual);
    named = actual;
    trail_.push_back(frame.base + wanted.slot);
    return true;
  }

  bool meetsConditions(const Frame& frame) {
    for (const Condition& condition : frame.clause.conditions) {
      const std::optional<Bound> answer =
          evaluate(condition.value, std::span(match_.names).subspan(frame.base), around_);
      if (condition.target ? answer && unify(*condition.target, *answer, frame)
                           : truthOf(answer) == true)
        continue;
      if (&frame.clause == match_.clause) hooks_.onUnmet(condition);
      return false;
    }
    return true;
  }

  Match match_;
  Surroundings around_;
  const SearchHooks& hooks_;
  /// The indexes in `match_.names` that have been bound, in order, so that attempt() can undo them.
  std::vector<size_t> trail_;
  size_t steps_ = 0;
};

}  // namespace

bool search(const Clause& clause, Node& root, const Analysis& analysis, Constants& constants,
            const SearchHooks& hooks) {
  return Search(clause, root, analysis, constants, hooks).run();
}

std::string functionalOp(const Node& call) {
  std::string op = call.op();
  if (call.callsOperator() && namesInPlaceForm(call.family()) && !mayRoundInPlace(call))
    op.erase(call.family().size() - 1, 1);
  return op;
}

std::vector<const std::string*> rootsOf(const Clause& clause) {
  const Line& last = clause.lines.back();
  if (last.isAssignment()) return {nullptr};
  std::vector<const std::string*> roots;
  for (const Line::Overload& overload : last.overloads) roots.push_back(&overload.op);
  if (last.pattern == nullptr) return roots;
  for (const Clause& spelling : last.pattern->clauses)
    std::ranges::copy(rootsOf(spelling), std::back_inserter(roots));
  return roots;
}

}  // namespace pt2opt::match
