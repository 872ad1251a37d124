#pragma once

#include <unordered_map>

#include "calibrate/observer.h"
#include "pass/rewriter.h"

namespace pt2opt {

/// How large the float32 values of a program get on the calibration inputs.
class RangeObserver final : public Observer {
 public:
  explicit RangeObserver(Rewriter& rewriter)
      : analysis_(rewriter.analysis()), backend_(rewriter.backend()) {}

  void onInput(const Value& input, const Datum& datum) override;
  void onResult(const Value& result, const Datum& datum) override;

  /// Whether the call has given any number. Empty results and NaN do not count.
  bool hasRun(const Node& call) const { return hasRun_.get(call); }
  /// The largest finite magnitude that a result had when it was made.
  double ofResult(const Value& result) const { return ofResult_.get(result); }
  /// The largest finite magnitude that the memory of `value` has ever held. What a stored tensor
  /// holds from the start does not count.
  double ofMemory(const Value& value) const;

 private:
  void note(const Value& value, const Datum& datum);

  const Analysis& analysis_;
  Backend& backend_;
  IdMap<Node, bool> hasRun_;
  IdMap<Value, double> ofResult_;
  std::unordered_map<Analysis::AliasSet, double> ofMemory_;
};

}  // namespace pt2opt
