#pragma once

#include <string>
#include <vector>

#include "io/schema/guards.h"
#include "ir/correspondence.h"
#include "pass/rewriter.h"

namespace pt2opt {

/// What has to follow an edit of the user inputs: ranges, guards and sample inputs. It is made
/// before the edit, while these still fit the program.
class InputEdit {
 public:
  InputEdit(Rewriter& rewriter, std::string pass);

  const Guards& guards() const { return guards_; }

  /// Writes the ranges and guards for the inputs as they are now, with `fixed` as numbers.
  void renewConditions(const SymbolValues& fixed = {});
  /// Crops, tiles or casts the old sample inputs to the inputs as they are now, and makes up any
  /// that have no values. `nestsAsBefore` is false if the inputs are now all passed by position.
  void refitSamples(bool nestsAsBefore);
  /// What the program, not yet edited, has at the taps when it is run on its sample inputs. Where
  /// that cannot be computed, a datum has no values.
  std::vector<Datum> samplesAt(const std::vector<Tap>& taps);
  /// For inputs that are all passed by position: one datum each. It makes up those without values.
  void setSamples(std::vector<Datum> data);

 private:
  /// One for each user input that the program has now; none if they cannot be read.
  std::vector<Datum> oldSamples() const;
  /// Throws an input error if the old sample inputs cannot be read as a nest of leaves.
  StoragePtr refitted(bool nestsAsBefore) const;

  Rewriter& rewriter_;
  Program& program_;
  std::string pass_;
  Guards guards_;
  StoragePtr saved_;
  /// The name of each old user input, and whether it is None.
  std::vector<std::pair<std::string, bool>> oldInputs_;
  /// Empty if the samples cannot be read, or are fake.
  std::map<std::string, Datum> samples_;
  /// Why samplesAt() has first had no values.
  std::string obstacle_;
};

}  // namespace pt2opt
