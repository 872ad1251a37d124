#pragma once

#include <string_view>

#include "ir/program.h"

/// Where symbols get their values. The size of an input gets its own from the caller. One that
/// depends on data is *defined* by a value from which PyTorch can read it off, and a program in
/// which nothing defines it does not load.
namespace pt2opt {

/// The data-dependent symbol that a value of type `expr` defines; empty if none. It is `u0` for
/// `u0` itself, for a multiple of it, and for `u0 == 1`, which is how a bool is recorded.
std::string_view symbolDefinedBy(const SymExpr& expr);

/// Whether a size of the tensor depends on data.
bool hasSizeFromData(const Value& value);

/// Solves `expr == value` for the one symbol that `symbols` lacks, and adds it there. It does
/// nothing unless `expr` is made of sums and products, and takes it to be linear, as the derived
/// sizes of export are.
void solve(const SymExpr& expr, int64_t value, SymbolValues& symbols);

/// The value of each input symbol in the example that the program was exported with.
SymbolValues exampleSymbols(const Program& program);

/// A range with these bounds, where an open bound is written as the schema of `origin` wants it.
Range rangeBetween(std::optional<int64_t> min, std::optional<int64_t> max, const Origin& origin);

/// Like forEachExpr(), but without the offset of a tensor, which PyTorch drops on loading.
void forEachLoadedExpr(const Type& type, FunctionRef<void(const SymExpr&)> visit);

/// Whether PyTorch can load `expr` without a hint. Its loader then computes one, unless a symbol
/// depends on data, and fails on some of the functions that export writes.
bool isLoadable(const SymExpr& expr);

/// Throws an input error that names the first symbol which nothing defines.
void verifySymbols(const Program& program);

/// Tells which calls have to stay, though unused, since they alone define a symbol in use.
class SymbolUses {
 public:
  explicit SymbolUses(const Program& program);

  /// Whether only `node` defines some symbol that the types of other calls mention.
  bool isLastDefiner(const Node& node) const;
  /// Takes a call that is about to be erased out of the counts.
  void remove(const Node& node);

 private:
  struct Count {
    int64_t mentions = 0;
    int64_t definitions = 0;
  };
  using Counts = std::map<std::string, Count, std::less<>>;

  static void add(Counts& counts, const Value& value);
  static Counts countsIn(const Node& node);

  Counts counts_;
};

}  // namespace pt2opt
