#pragma once

#include <vector>

#include "ir/correspondence.h"
#include "run/inputs.h"

namespace pt2opt {

/// Translates inputs between a general program and the one that `specialize` has made of it.
class Specialization {
 public:
  Specialization(const Program& general, const Program& specialized,
                 const Correspondence& correspondence, Backend& backend);

  const Program& specialized() const { return specialized_; }
  /// Where the general program has each input of the specialized one.
  const std::vector<size_t>& places() const { return places_; }
  /// Where it has those that the specialized one works on a copy of.
  const std::vector<size_t>& copiedPlaces() const { return copiedPlaces_; }

  /// Completes inputs for the general program, whose places() are filled, with the values that were
  /// fixed.
  void addFixed(std::vector<Datum>& inputs) const;
  /// Takes inputs for the general program, and returns them without those that are constants now.
  /// Throws an input error if they do not have the sizes that were fixed.
  std::vector<Datum> narrowed(const std::vector<Datum>& inputs) const;

 private:
  const Program& general_;
  const Program& specialized_;
  const Correspondence& correspondence_;
  Backend& backend_;
  std::vector<size_t> places_;
  std::vector<size_t> copiedPlaces_;
};

/// A tensor of this type, in its recorded layout, that is full of `number`.
Tensor fullOf(const Literal& number, const TensorType& type, const SymbolValues& symbols,
              Backend& backend);

}  // namespace pt2opt
