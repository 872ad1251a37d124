#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/schema/call_signature.h"
#include "io/schema/weight_notes.h"
#include "ir/names.h"
#include "pass/edits.h"
#include "pass/reporter.h"
#include "pass/session.h"

namespace pt2opt {

/// A pass's way to the program.
///
/// A pass makes what it wants with a Builder and store(), and puts it in the place of a call with
/// replace(), which declines if a user could tell. No call is erased until the pass is done: then
/// the sweeper removes whatever was replaced, discarded or orphaned, or created and never used.
///
/// It also records which stored values the edits depend on, so that `set-weights` does not change
/// them under the program: the sources of all that is stored or discarded, both sides of a merge,
/// and what a match has assumed.
class Rewriter {
 public:
  /// What the report says of a replacement, and what it costs.
  struct Replacement {
    std::string action;
    std::string detail = {};
    Sources sources = {};
    /// The stored bytes that it adds, less those that it frees.
    int64_t growth = 0;
    /// The pass vouches that the old results and the new values each own their memory, in the sense
    /// of analysis/ownership.h. So it does not matter what writes to them, not even the call.
    bool ownsMemory = false;
    /// The pass vouches that no user depends on the strides.
    bool mayChangeStrides = false;
  };

  Rewriter(Session& session, std::string pass);

  const Program& program() const { return session_.program; }
  /// What the pipeline is for, whether an entry before this pass names it or one after.
  const Target& target() const { return *session_.target; }
  const Protection& protection() const { return session_.settings.protection; }
  Listener& listener() { return session_.listener; }
  Spill& spill() { return session_.spill; }
  Budget& budget() { return session_.budget; }
  Reporter& report() { return report_; }
  Edits edits() { return Edits(*this); }
  Backend& backend();
  Analysis& analysis();
  NameSupply& names();
  /// For an applyEdit() that tries out on a copy what this pass might do.
  RunSettings settingsForCopies();
  Sources sourcesOf(const Value& input) const { return session_.sourcesOf(input); }

  /// Visits the calls that a pass may change, in execution order and inside subgraphs too.
  void forEachCall(FunctionRef<void(Node&)> visit);

  /// Adds a stored tensor of the kind of `like`, with an FQN made from `stem`.
  Value& store(const InputSpec& like, std::string_view stem, Tensor tensor, const Sources& sources,
               const std::string& inputName = {});
  /// Like store(), but with exactly this `fqn`, which may lie in a module and has to be free.
  Value& storeAs(const InputSpec& like, const std::string& fqn, Tensor tensor,
                 const Sources& sources, const std::string& inputName = {});
  /// Short for `Builder(rewriter, next).create(call)`.
  Node& create(const Node& next, CallSpec call);

  /// Makes the users of the call's results read `values` instead, and discards the call. The pass
  /// vouches that the values equal the results. If a user or the caller could tell the difference
  /// all the same, or if the budget does not allow it, nothing changes and the answer says why. A
  /// result that is unused needs no value, and may get null.
  Reason replace(Node& call, const std::vector<Value*>& values, Replacement replacement);
  /// The same with the results of `other`.
  Reason replace(Node& call, const Node& other, Replacement replacement);
  /// The same for two stored inputs with equal tensors.
  Reason replace(Value& input, Value& other, Replacement replacement);
  /// What replace() would answer, for a pass that has work to do first.
  Reason whyNotReplaceable(const Node& call, const std::vector<Value*>& values,
                           const Replacement& replacement);

  /// Gives a value another type. The types downstream of it are derived anew when the pass ends.
  void retype(Value& input, Type type);
  /// For editing how the program is called. The analysis does not follow such edits, so a pass
  /// makes them last.
  CallSignature signature() { return CallSignature(edits().program()); }
  /// A pass that changes what the program takes or gives calls this before it starts on that. The
  /// pass fills in the result with how the new program relates to the present one, so that the two
  /// can still be compared.
  Correspondence& beginEdit();
  /// The program's notes, with what the passes so far have changed.
  WeightNotes notes();

  /// Propagates types, sweeps, checks new and edited calls, and drops the analysis. That is done
  /// when the pass ends, so only a pass that works in phases has to ask for it.
  void endPhase();
  bool changed() const { return changed_; }

 private:
  friend class Builder;
  friend class Edits;
  friend class Runner;
  friend class Sweeper;

  Reason whyNotReplaceable(const Value& result, const Value& value, const Replacement& replacement);
  void beginPhase();
  /// endPhase(), but it keeps an analysis that still holds.
  void finish();
  void verifyCalls();

  Session& session_;
  Reporter report_;
  PendingEdits pending_;
  std::optional<NameSupply> names_;
  std::optional<Correspondence> correspondence_;
  bool changed_ = false;
};

}  // namespace pt2opt
