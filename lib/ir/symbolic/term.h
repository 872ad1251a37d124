#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/symbolic/expr.h"
#include "support/functional.h"

/// Symbolic expressions as trees.
namespace pt2opt {

struct SymTerm {
  enum class Kind : uint8_t {
    Integer,
    Real,
    Symbol,
    /// One of sympy's constants, such as `true` or `oo`.
    Word,
    /// Operators are calls too, under the names that `srepr` gives them: `a // b` is a FloorDiv.
    Call,
    /// Text that is no expression as far as we can tell. It is only passed through.
    Unreadable,
  };

  static SymTerm of(const Literal& number);

  bool calls(std::string_view function) const { return kind == Kind::Call && text == function; }
  /// Whether `test` holds for this term or for one inside it.
  bool any(FunctionRef<bool(const SymTerm&)> test) const;

  Kind kind = Kind::Unreadable;
  /// The digits of a number, or the name of a symbol or function.
  std::string text;
  std::vector<SymTerm> operands;
  /// The keywords of a symbol or float in `srepr`, as in ", positive=True".
  std::string keywords;
};

/// PyTorch writes sympy's `srepr`, "Add(Symbol('s0'), Integer(1))", and ExecuTorch "s0 + 1".
enum class Spelling : uint8_t { Srepr, Infix };

/// All that follows from the text of a SymExpr.
struct ParsedExpr {
  std::string text;
  SymTerm root;
  Spelling spelling = Spelling::Infix;
  /// Each once, in the order in which they occur.
  std::vector<std::string> symbols;
  std::string canonical;
};

/// Reads either spelling.
ParsedExpr parseExpr(std::string_view text);

/// The text to write to a file, which sympy can read back.
std::string spell(const SymTerm& term, Spelling spelling);
/// For people: "2*s0 + 1".
std::string toString(const SymTerm& term);

/// The value of `term`: a bool, an int64 or a double. Nothing if it needs a missing symbol or an
/// unknown function, or if an integer overflows.
std::optional<Literal> evaluate(const SymTerm& term, const SymbolValues& values);

/// `term` with each symbol replaced by what `replacementFor` returns for its name, if anything.
SymTerm replaceSymbols(SymTerm term,
                       FunctionRef<std::optional<SymTerm>(const std::string&)> replacementFor);

/// A text by which to compare terms. It is equal for those that differ only in spelling, in the
/// order of operands that commute, or in how their constants are gathered.
std::string canonicalForm(const SymTerm& term);

}  // namespace pt2opt
