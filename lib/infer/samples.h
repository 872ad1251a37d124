#pragma once

#include <string>
#include <vector>

#include "ir/program.h"

namespace pt2opt {

/// The ranges of some symbols, and a few well-chosen *samples*: assignments of a value to each.
///
/// Like export, it takes a size to be at least 2.
class SampleSpace {
 public:
  struct Symbol {
    std::string name;
    int64_t min = 0;
    int64_t max = 0;
    int64_t example = 0;
    /// It depends on data, and nothing says that it is a size.
    bool mayBeNegative = false;
  };

  /// `examples` are the values of the program's input sizes at export.
  SampleSpace(const Program& program, const SymbolValues& examples)
      : program_(program), examples_(examples) {}

  /// Takes in the symbols of `type`.
  void add(const Type& type);
  const std::vector<Symbol>& symbols() const { return symbols_; }

  SymbolValues example() const;
  /// The example with one symbol changed.
  SymbolValues with(const Symbol& symbol, int64_t value) const;
  /// Neighbours and multiples of the example: of each symbol alone, and of all together. Neighbours
  /// show rounding, and multiples keep sizes divisible.
  std::vector<SymbolValues> near() const;
  /// One sample for each subset of two or more of `tied`, with those symbols doubled.
  std::vector<SymbolValues> combinations(const std::vector<const Symbol*>& tied) const;
  /// One sample for each symbol, with it well past `largest` if its range allows. That shows
  /// whether a size is clamped.
  std::vector<SymbolValues> beyond(int64_t largest) const;
  /// Samples ever further from the example, up to a million times it. Close to the example, a size
  /// such as `s0 // 160` looks like a constant.
  std::vector<SymbolValues> far() const;

 private:
  const Program& program_;
  const SymbolValues& examples_;
  std::vector<Symbol> symbols_;
};

}  // namespace pt2opt
