#pragma once

#include <map>
#include <memory>
#include <string>
#include <unordered_map>

#include "ir/program.h"
#include "text/cursor.h"

namespace pt2opt::text {

/// Symbolic sizes as people write them, such as `2*s0 + 1`.
///
/// A file holds each as sympy's `srepr`, with its example value. Both follow from the `symbol`
/// lines. An expression for which they do not is written as `sympy("its text", its example)`.
class Sizes {
 public:
  explicit Sizes(const Program& program) : program_(program) {}

  /// Learns the program's symbols from its types, and returns the `symbol` lines for them.
  std::string spellSymbols();
  /// What follows the word `symbol`.
  void takeSymbol(Cursor& cursor);
  /// PyTorch does not load a program whose example lies outside its range.
  void checkExamples(const Cursor& cursor) const;

  std::string spell(const SymExpr& expr);
  std::shared_ptr<const SymExpr> take(Cursor& cursor);

 private:
  struct Symbol {
    Literal example;
    /// As `srepr` has them after the name.
    std::string assumptions;
    Place place = 0;
  };

  /// Null if it is no expression.
  std::shared_ptr<const SymExpr> read(std::string_view infix);
  const Symbol& symbol(const std::string& name);

  const Program& program_;
  std::map<std::string, Symbol> symbols_;
  /// A graph repeats a few expressions thousands of times.
  std::unordered_map<std::string, std::shared_ptr<const SymExpr>> known_;
};

}  // namespace pt2opt::text
