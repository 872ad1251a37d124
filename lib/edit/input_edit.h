#pragma once

#include <string>
#include <vector>

#include "io/schema/guards.h"
#include "ir/correspondence.h"
#include "pass/rewriter.h"

namespace pt2opt {

/// Keeps the ranges, the guards and the sample inputs in step with an edit of the user inputs.
/// Construct it before the edit, while those still fit the program.
class InputEdit {
 public:
  explicit InputEdit(Rewriter& rewriter);

  const Guards& guards() const { return guards_; }

  /// Writes the ranges and guards for the inputs as they are now, with `fixed` as numbers.
  void renewConditions(const SymbolValues& fixed = {});
  /// Crops, tiles or casts the old sample inputs to the inputs as they are now, and makes up any
  /// that have no values. `nestsAsBefore` is false if the inputs are now all passed by position.
  void refitSamples(bool nestsAsBefore);
  /// Has refitSamples() start from what `change` makes of the old sample for an input.
  void changeSample(const Value& input, FunctionRef<Datum(const Datum&)> change);
  /// Runs the program on its sample inputs, and returns one datum per tap. Call it before the edit.
  /// A datum that cannot be computed has no values.
  std::vector<Datum> samplesAt(const std::vector<Tap>& taps);
  /// Saves `data` as the sample inputs, one per user input and all passed by position. A tensor
  /// without values is replaced by a made-up one, with a warning.
  void setSamples(std::vector<Datum> data);

 private:
  /// The old sample for each user input that the program has now; none if they cannot be read.
  std::vector<Datum> oldSamples() const;
  /// Throws an input error if the old sample inputs cannot be read as a nest of leaves.
  StoragePtr refitted(bool nestsAsBefore) const;

  Rewriter& rewriter_;
  const Program& program_;

  Guards guards_;
  StoragePtr saved_;
  /// The name of each old user input, and whether it is None.
  std::vector<std::pair<std::string, bool>> oldInputs_;
  /// Empty if the samples cannot be read, or are fake.
  std::map<std::string, Datum> samples_;
  /// Why samplesAt() could not compute a value.
  std::string obstacle_;
};

}  // namespace pt2opt
