#pragma once

#include <vector>

#include "ir/correspondence.h"
#include "run/inputs.h"

namespace pt2opt {

/// Translates inputs between a program, the *wide* one, and the *narrow* one that `specialize` has
/// made of it.
class Specialization {
 public:
  Specialization(const Program& wide, const Program& narrow, const Correspondence& correspondence,
                 Backend& backend);

  const Program& narrow() const { return narrow_; }
  /// Where the wide program has each input of the narrow one.
  const std::vector<size_t>& places() const { return places_; }

  /// Completes inputs for the wide program, whose places() are filled, with the values that were
  /// fixed.
  void addFixed(std::vector<Datum>& inputs) const;
  /// Takes inputs for the wide program, and returns them without those that are constants now.
  /// Throws an input error if they do not have the sizes that were fixed.
  std::vector<Datum> narrowed(const std::vector<Datum>& inputs) const;

 private:
  const Program& wide_;
  const Program& narrow_;
  const Correspondence& correspondence_;
  Backend& backend_;
  std::vector<size_t> places_;
};

/// A tensor of this type, in its recorded layout, that is full of `number`.
Tensor fullOf(const Literal& number, const TensorType& type, const SymbolValues& symbols,
              Backend& backend);

}  // namespace pt2opt
