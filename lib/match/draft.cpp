#include "match/draft.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "analysis/views.h"
#include "infer/arguments.h"
#include "infer/derive.h"
#include "ir/straight_line.h"
#include "match/functions.h"
#include "pass/builder.h"

namespace pt2opt::match {
namespace {

using Fault = Draft::Fault;

bool dependsOnData(const Type& type) {
  bool depends = false;
  forEachExpr(type, [&](const SymExpr& expr) {
    depends |= std::ranges::any_of(expr.symbols(), isDataDependent);
  });
  return depends;
}

/// Whether a cast, a permute or a reshape just returns its operand. Such a call is dropped, so that
/// a rule can ask for a dtype or a shape without first testing whether the operand has it.
bool doesNothing(const Node& call, const Analysis& analysis) {
  const Value* subject = call.self();
  if (subject == nullptr || subject->tensorType() == nullptr || call.result() == nullptr)
    return false;
  if (atenName(call) == "reshape") {
    return std::min(analysis.trustIn(*subject), analysis.trustIn(*call.result())) >= Trust::Sizes &&
           analysis.deriver().agree(subject->type(), call.result()->type());
  }
  return has(call, Trait::Casts, Trait::Permutes) &&
         subject->tensorType()->isLaidOutLike(*call.result()->tensorType()) &&
         noOpKindOf(call, *subject, analysis) == NoOp::Alias;
}

}  // namespace

Draft::~Draft() {
  for (Node* call : calls_ | std::views::reverse) rewriter_.edits().withdraw(*call);
}

std::optional<Fault> Draft::build(const Rule& rule) {
  names_.assign(match_.names.begin(), match_.names.begin() + std::ssize(rule.pattern.names));
  for (const Line& line : rule.replacement) {
    std::optional<Fault> fault = addLine(line);
    if (!fault) continue;
    fault->cause = fmt::format("{} ({})", fault->cause, line.position.describe());
    return fault;
  }
  return takeResults(rule);
}

Value& Draft::add(CallSpec call) {
  return *calls_.emplace_back(&rewriter_.create(*match_.root, std::move(call)))->result();
}

Argument Draft::argumentFor(const Bound& bound) {
  if (const Literal* literal = bound.literal()) return {*literal};
  if (Value* value = bound.value()) return Argument::of(*value);
  if (const auto* size = std::get_if<Bound::DynamicSize>(&bound.content)) {
    const ScalarType type{.expr = size->of->tensorType()->sizes[size->dim].expr};
    return Argument::of(add({.op = "aten.sym_size.int",
                             .arguments = {Argument::of(*size->of), {Literal(size->dim)}},
                             .fallback = {type}}));
  }
  List list;
  for (const Bound& item : *bound.list()) list.items.push_back(argumentFor(item));
  return {std::move(list)};
}

std::optional<Fault> Draft::addLine(const Line& line) {
  if (line.isAssignment()) {
    if (line.results.front().kind == Expression::Kind::Name)
      names_[line.results.front().slot] = names_[line.arguments.front().slot];
    return std::nullopt;
  }
  Surroundings around{rewriter_.analysis(), constants_, match_};
  CallSpec call;
  bool hasNamedNumber = false;
  for (size_t i = 0; i < line.arguments.size(); ++i) {
    const std::optional<Bound> bound = evaluate(line.arguments[i], names_, around);
    if (!bound)
      return Fault{Reason::Condition, fmt::format("argument {} has no sure value", i + 1)};
    hasNamedNumber |=
        line.arguments[i].kind == Expression::Kind::Name && bound->tensor() == nullptr;
    if (line.keywords[i].empty()) {
      call.arguments.push_back(argumentFor(*bound));
    } else {
      call.keywords.emplace_back(line.keywords[i], argumentFor(*bound));
    }
  }
  return create(line, std::move(call), hasNamedNumber);
}

/// Creates the call with the first overload that takes its arguments. If none does, the rule is
/// wrong, unless `hasNamedNumber`: a name matches a number as well as a tensor, which is easily
/// overlooked, and the rule was then just not meant for this match.
std::optional<Fault> Draft::create(const Line& line, CallSpec call, bool hasNamedNumber) {
  const Builder builder(rewriter_, *match_.root);
  std::optional<ArgumentFault> misfit;
  const auto fits = [&](const Line::Overload& overload) {
    call.op = overload.op;
    const std::optional<ArgumentFault> fault = builder.faultOf(call);
    if (!misfit) misfit = fault;
    return !fault;
  };
  if (std::ranges::none_of(line.overloads, fits))
    return Fault{.reason = Reason::Failed,
                 .cause = misfit.value().cause,
                 .provesRuleWrong = !hasNamedNumber};
  const Derivation derivation = builder.typesOf(call);
  if (derivation.verdict == Verdict::Refused)
    return Fault::ofRule(Reason::Failed, fmt::format("{} fails: {}", call.op, derivation.cause));
  if (derivation.verdict == Verdict::Unknown) {
    return Fault{Reason::Failed,
                 fmt::format("the types of {} cannot be derived: {}", call.op, derivation.cause)};
  }
  return define(line, *calls_.emplace_back(&builder.create(std::move(call))));
}

/// Binds the names on the left of the line to the results of its new call.
std::optional<Fault> Draft::define(const Line& line, Node& call) {
  const Effects& effects = rewriter_.analysis().effects(call);
  if (!effects.isPure()) {
    return Fault{effects.isUnknown  ? Reason::UnknownOperator
                 : effects.isRandom ? Reason::Random
                                    : Reason::Effect,
                 call.op() + " is not known to be pure"};
  }
  Fault miscounted = Fault::ofRule(Reason::Mismatch, call.op() + " has another number of results");
  if (line.results.size() != call.returns().size()) return miscounted;
  const auto name = [&](const Expression& result, Bound bound) {
    if (result.kind == Expression::Kind::Name) names_[result.slot] = std::move(bound);
  };
  if (doesNothing(call, rewriter_.analysis()) && line.results[0].kind != Expression::Kind::List) {
    name(line.results[0], {call.self()});
    calls_.pop_back();
    rewriter_.edits().withdraw(call);
    return std::nullopt;
  }
  for (size_t i = 0; i < line.results.size(); ++i) {
    const Expression& result = line.results[i];
    const Bound bound = Bound::ofReturn(call, i);
    name(result, bound);
    if (result.kind != Expression::Kind::List) continue;
    if (bound.list() == nullptr || bound.list()->size() != result.operands.size())
      return miscounted;
    for (size_t k = 0; k < result.operands.size(); ++k)
      name(result.operands[k], (*bound.list())[k]);
  }
  return std::nullopt;
}

/// Fills `values`, and checks that each new result has the type of the old one.
std::optional<Fault> Draft::takeResults(const Rule& rule) {
  values.resize(match_.root->results().size());
  for (const auto& [oldSlot, newSlot] : rule.results) {
    const auto itemsAt = [&](size_t slot) {
      const Bound bound = names_[slot].value_or(Bound());
      return bound.list() != nullptr ? *bound.list() : Bound::List{bound};
    };
    const Bound::List before = itemsAt(oldSlot);
    const Bound::List after = itemsAt(newSlot);
    const std::string& name = rule.pattern.names[oldSlot];
    if (before.size() != after.size())
      return Fault::ofRule(Reason::Mismatch, fmt::format("'{}' has another length", name));
    for (size_t i = 0; i < before.size(); ++i) {
      const Value* old = before[i].value();
      Value* value = after[i].value();
      if (old == nullptr) continue;
      if (value == nullptr) return Fault{Reason::Mismatch, fmt::format("'{}' is a literal", name)};
      if (!rewriter_.analysis().deriver().agree(old->type(), value->type())) {
        const bool isSure = !dependsOnData(old->type()) && !dependsOnData(value->type());
        return Fault{Reason::Mismatch,
                     fmt::format("'{}' is {} by the pattern, but {} by the replacement", name,
                                 toString(old->type()), toString(value->type())),
                     isSure};
      }
      values[placeOf(*old)] = value;
    }
  }
  return std::nullopt;
}

}  // namespace pt2opt::match
