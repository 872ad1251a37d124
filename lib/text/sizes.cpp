#include "text/sizes.h"

#include <fmt/format.h>

#include <algorithm>

#include "io/encoding/json_writer.h"
#include "ir/symbolic/algebra.h"
#include "ir/symbolic/symbols.h"
#include "support/limits.h"
#include "support/text.h"
#include "text/words.h"

namespace pt2opt::text {
namespace {

Literal takeExample(Cursor& cursor) {
  const Place start = cursor.place();
  const std::optional<Literal> number = takeLiteral(cursor);
  if (!number || !toReal(*number)) throw cursor.error(start, "expected a number");
  return *number;
}

/// Whether take() would read exactly this text as one size, neither less nor more.
bool isSelfContained(const std::string& infix) {
  const auto isPlain = [](char letter) {
    return isInWord(letter) || contains("+-*/<>=!(), .", {&letter, 1});
  };
  return infix.size() <= limits::kExpressionBytes && std::ranges::all_of(infix, isPlain) &&
         !infix.starts_with("sympy(") && Cursor(infix, "").takeBalanced() == infix;
}

}  // namespace

std::string Sizes::spellSymbols() {
  const auto learn = [&](const SymExpr& expr) {
    expr.parsed().root.any([&](const SymTerm& term) {
      if (term.kind != SymTerm::Kind::Symbol || !isIdentifier(term.text)) return false;
      const bool isEdge = program_.origin.isEdge();
      Symbol& known =
          symbols_
              .try_emplace(term.text,
                           Symbol{None(), isEdge ? symbolNamed(term.text).keywords : term.keywords})
              .first->second;
      if (isNone(known.example) && expr.asSymbol()) known.example = expr.hint;
      return false;
    });
  };
  forEachGraph(program_.graph(), [&](const Graph& graph) {
    forEachValue(graph, [&](const Value& value) { forEachExpr(value.type(), learn); });
  });
  const SymbolValues solved = exampleSymbols(program_);
  std::string lines;
  for (auto& [name, known] : symbols_) {
    if (isNone(known.example) && solved.contains(name)) known.example = solved.at(name);
    const bool isUsual = known.assumptions == symbolNamed(name).keywords;
    if (isUsual && isDataDependent(name) && isNone(known.example)) continue;
    lines += fmt::format("symbol {}{}{}\n", name,
                         isNone(known.example) ? "" : " = " + text::spell(known.example),
                         isUsual ? "" : " assumes " + quoteJson(known.assumptions));
  }
  return lines;
}

void Sizes::takeSymbol(Cursor& cursor) {
  const Place start = cursor.place();
  const std::string name = takeLabel(cursor);
  Symbol declared{None(), symbolNamed(name).keywords, start};
  if (cursor.take("=")) declared.example = takeExample(cursor);
  if (cursor.takeWord("assumes")) declared.assumptions = cursor.takeString();
  if (declared.assumptions.size() > limits::kLabelBytes)
    throw cursor.error(start, "the assumptions are longer than the limit");
  if (!symbols_.emplace(name, std::move(declared)).second)
    throw cursor.error(start, fmt::format("the symbol {} is declared twice", name));
}

void Sizes::checkExamples(const Cursor& cursor) const {
  for (const auto& [name, range] : program_.ranges) {
    const auto known = symbols_.find(name);
    const auto* example =
        known != symbols_.end() ? std::get_if<int64_t>(&known->second.example) : nullptr;
    if (example == nullptr ||
        (*example >= range.min.value_or(0) && *example <= range.max.value_or(INT64_MAX)))
      continue;
    throw cursor.error(
        known->second.place,
        fmt::format("the example {} lies outside {}", *example, toString(range, name)),
        "choose one inside the range");
  }
}

std::string Sizes::spell(const SymExpr& expr) {
  std::string infix = program_.origin.isEdge() ? expr.text : toString(expr);
  const std::shared_ptr<const SymExpr> back = isSelfContained(infix) ? read(infix) : nullptr;
  if (back && back->text == expr.text && back->hint == expr.hint && !expr.parsed().symbols.empty())
    return infix;
  return fmt::format("sympy({}{})", quoteJson(expr.text),
                     isNone(expr.hint) ? "" : ", " + text::spell(expr.hint));
}

std::shared_ptr<const SymExpr> Sizes::take(Cursor& cursor) {
  const Place start = cursor.place();
  if (cursor.take("sympy(")) {
    SymExpr exact{cursor.takeString()};
    if (cursor.take(",")) exact.hint = takeExample(cursor);
    cursor.expect(")");
    if (!exact.text.empty()) return std::make_shared<SymExpr>(std::move(exact));
  } else if (const std::string_view infix = cursor.takeBalanced();
             infix.size() > limits::kExpressionBytes) {
    throw cursor.error(start, fmt::format("the size is longer than the limit of {} letters",
                                          limits::kExpressionBytes));
  } else if (std::shared_ptr<const SymExpr> expr = read(infix)) {
    return expr;
  }
  throw cursor.error(start, "expected a size", "write a number, or an expression such as 2*s0 + 1");
}

std::shared_ptr<const SymExpr> Sizes::read(std::string_view infix) {
  const auto [entry, isNew] = known_.try_emplace(std::string(infix));
  if (!isNew) return entry->second;
  const ParsedExpr parsed = parseExpr(replaceAll(infix, "\t", " "));
  if (parsed.root.kind == SymTerm::Kind::Unreadable || parsed.spelling != Spelling::Infix)
    return nullptr;
  SymbolValues examples;
  const SymTerm term = replaceSymbols(parsed.root, [&](const std::string& name) {
    const Symbol& known = symbol(name);
    if (!isNone(known.example)) examples[name] = known.example;
    return SymTerm{SymTerm::Kind::Symbol, name, {}, known.assumptions};
  });
  entry->second = std::make_shared<SymExpr>(
      SymExpr{program_.origin.isEdge() ? parsed.text : pt2opt::spell(term, Spelling::Srepr),
              evaluate(term, examples).value_or(None())});
  return entry->second;
}

const Sizes::Symbol& Sizes::symbol(const std::string& name) {
  const auto [entry, isNew] =
      symbols_.try_emplace(name, Symbol{None(), symbolNamed(name).keywords});
  if (!isNew || isDataDependent(name)) return entry->second;
  // Each gets another example, so that two sizes are not equal by chance.
  auto example = static_cast<int64_t>(symbols_.size()) + 2;
  if (const auto range = program_.ranges.find(name); range != program_.ranges.end()) {
    example = std::min(std::max(example, range->second.min.value_or(example)),
                       range->second.max.value_or(INT64_MAX));
  }
  entry->second.example = example;
  return entry->second;
}

}  // namespace pt2opt::text
