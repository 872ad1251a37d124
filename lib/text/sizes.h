#pragma once

#include <map>
#include <memory>
#include <string>
#include <unordered_map>

#include "ir/program.h"
#include "text/cursor.h"

namespace pt2opt::text {

/// Reads and writes symbolic sizes as people write them, such as `2*s0 + 1`.
///
/// A file holds each as sympy's `srepr`, with its example value. Usually both can be rebuilt from
/// the short form and the `symbol` lines. Where they cannot, the size is written as `sympy("its
/// text", its example)`.
class Sizes {
 public:
  explicit Sizes(const Program& program) : program_(program) {}

  /// Learns the program's symbols from its types, and returns the `symbol` lines for them.
  std::string spellSymbols();
  /// What follows the word `symbol`.
  void takeSymbol(Cursor& cursor);
  /// Throws if the example of a symbol lies outside its range, since PyTorch would not load that.
  void checkExamples(const Cursor& cursor) const;

  std::string spell(const SymExpr& expr);
  std::shared_ptr<const SymExpr> take(Cursor& cursor);

 private:
  struct Symbol {
    Literal example;
    /// The keywords that follow the name in `srepr`, as in ", positive=True".
    std::string assumptions;
    Place place = 0;
  };

  /// The expression that `infix` stands for, with its hint; null if it does not parse.
  std::shared_ptr<const SymExpr> read(std::string_view infix);
  /// Looks a symbol up. One without a `symbol` line is declared here, with defaults.
  const Symbol& symbol(const std::string& name);

  const Program& program_;
  std::map<std::string, Symbol> symbols_;
  /// What read() has returned, by its text. A graph repeats a few expressions thousands of times.
  std::unordered_map<std::string, std::shared_ptr<const SymExpr>> known_;
};

}  // namespace pt2opt::text
