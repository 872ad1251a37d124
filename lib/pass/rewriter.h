#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/analysis.h"
#include "io/schema/call_signature.h"
#include "ir/names.h"
#include "pass/log.h"
#include "pass/module_interfaces.h"
#include "pass/runner.h"

namespace pt2opt {

/// What lasts from one pass of a run to the next.
struct Session {
  Program& program;
  const RunSettings& settings;
  Listener& listener;
  Log& log;
  Spill spill;
  int64_t mostStoredBytes = 0;
  /// The analysis, and which values were unused before the pass. Both are made on demand, and
  /// dropped after a pass that changes the program.
  std::unique_ptr<Analysis> analysis;
  std::optional<IdMap<Value, bool>> wasUnused;
  /// The sources of each tensor that the run made, by its FQN. Many tensors may share one list.
  std::map<std::string, Sources, std::less<>> sources = {};
  /// How many names of sources were copied into the program, which is capped.
  size_t copiedSources = 0;
  /// The FQNs that the state_dict has had in this run, and those of them that were one tensor.
  std::set<std::string> weights = {};
  std::set<std::vector<std::string>> ties = {};
  /// The sources of each call and tensor that the run has replaced by something computed from them.
  std::vector<Sources> builtIn = {};
  /// By FQN, the tensors that were passed to Rewriter::assume().
  std::map<std::string, Tensor> assumed = {};
  /// The names of the values that the run has erased. No new value gets one, since a later option
  /// of the same pipeline may still mean the old.
  std::vector<std::string> retiredNames = {};
  ModuleInterfaces interfaces = {};
  /// See Pipeline::target().
  std::string target = {};
};

/// A pass's way to the program. It checks each edit and keeps the report.
///
/// A pass builds what it wants with create() and store(), and puts it in the place of a call with
/// replace(). No call is erased until the pass is done: then the sweeper removes whatever was
/// replaced, discarded or orphaned, and whatever was created and never used.
///
/// It also records which stored values the edits depend on, so that `set-weights` does not change
/// them under the program: the sources of all that is stored or discarded, both sides of a merge,
/// and what a match has assumed.
class Rewriter {
 public:
  /// A call to create.
  struct Call {
    /// Such as "aten.add.Tensor". The overload "default" may be left out.
    std::string op;
    std::vector<Argument> arguments;
    std::vector<std::pair<std::string, Argument>> keywords = {};
    /// The types that its results get if they cannot be derived, where the pass knows them.
    std::vector<Type> fallback = {};
  };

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

  Rewriter(Session& session, std::string passName);

  Program& program() { return session_.program; }
  const Protection& protection() const { return session_.settings.protection; }
  Listener& listener() { return session_.listener; }
  Log& log() { return session_.log; }
  Spill& spill() { return session_.spill; }
  Backend& backend();
  Analysis& analysis();
  NameSupply& names();
  /// Whether the pipeline names XNNPACK, before this pass or after it.
  bool isForXnnpack() const { return session_.target == "xnnpack"; }

  /// How many more bytes the program may store.
  int64_t room() const {
    return session_.mostStoredBytes - session_.log.after.storedBytes - charged_;
  }
  bool affords(int64_t growth) const { return growth <= 0 || growth <= room(); }
  /// Takes `growth` out of the room, for tensors that are stored without a replace().
  void charge(int64_t growth) { charged_ += growth; }
  /// Raises the budget by `bytes`, for tensors that the pass adds and that are not to count as
  /// growth.
  void exempt(int64_t bytes) { session_.mostStoredBytes += bytes; }

  /// Visits the calls that a pass may change, in execution order and inside subgraphs too.
  void forEachCall(FunctionRef<void(Node&)> visit);

  /// Adds a stored tensor of the kind of `like`, with an FQN made from `stem`.
  Value& store(const InputSpec& like, std::string_view stem, Tensor tensor, const Sources& sources,
               std::string inputName = {});
  /// Like store(), but with exactly this `fqn`, which may lie in a module and has to be free.
  Value& storeAs(const InputSpec& like, const std::string& fqn, Tensor tensor,
                 const Sources& sources);
  /// The value by which `graph` can read the stored `input`. For a subgraph, it is passed in as an
  /// operand.
  Value& reach(Graph& graph, Value& input);
  /// Adds a call before `model`, with its metadata. Its arguments are checked against the schema,
  /// its types are derived and the analysis learns its effects. Throws if the call is wrong, or if
  /// it has neither derived nor fallback types.
  Node& create(const Node& model, Call call);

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
  Reason whyNotReplaceable(const Node& call, const std::vector<Value*>& values, int64_t growth = 0);
  Reason whyNotReplaceable(const Node& call, const std::vector<Value*>& values,
                           const Replacement& replacement);

  /// Passes `argument` for the parameter `name`. The call's results must keep their types.
  void setArgument(Node& call, std::string_view name, Argument argument);
  /// Asks `substitute` about each operand of a call or of an exit, in order, and puts what it gives
  /// in the operand's place. A stored input is passed into the call's graph on the way.
  void rewire(Node& user, FunctionRef<std::optional<Argument>(const Value&)> substitute);
  void eraseMetadata(Node& call, std::string_view key) { changed_ |= call.metadata.erase(key); }

  /// Gives a value another type. The types downstream of it are derived anew when the pass ends.
  void retype(Value& input, Type type);
  /// For editing how the program is called. The analysis does not follow such edits, so a pass
  /// makes them last.
  CallSignature signature() {
    changed_ = true;
    return CallSignature(program());
  }

  /// A pass that changes what the program takes or gives calls this before it starts on that. The
  /// pass fills in the result with how the new program relates to the present one, so that the two
  /// can still be compared.
  Correspondence& beginEdit();
  /// Writes into the program's notes what the passes so far have changed. beginEdit() does so too.
  void updateNotes();
  /// What beginEdit() returned; null if the pass has not called it.
  const Correspondence* edit() const { return edit_.get(); }
  /// Does now what is otherwise done when the pass ends, for a pass that works in phases. Calls are
  /// erased, and the analysis is made anew.
  void endPhase();

  // The steps of create() and replace() one by one, for passes that judge legality themselves.

  /// Adds a call of one result and of the given type, with positional arguments.
  Value& insertCall(const Node& model, std::string_view op, std::vector<NamedArgument> arguments,
                    Type type);
  /// Whether the uses of `value` can be given to `other` as far as names go: PyTorch wants each
  /// output to be a call of its own.
  static bool canForward(const Value& value, const Value& other);
  void forward(Value& value, Value& other);

  /// Marks the call for removal, whatever its effects. The sweeper erases it if nothing uses it.
  void discard(const Node& node, std::string_view action, Sources sources = {},
               std::string detail = {});
  /// Marks the stored input for removal, even if it is protected. The sweeper erases it if nothing
  /// uses it.
  void discard(const Value& input, std::string_view action, std::string detail = {});
  /// Makes the sweeper remove every unused pure call and tensor, not only those that this pass
  /// orphaned.
  void discardAllUnused() { discardsAllUnused_ = true; }
  /// Records that an edit is right only as long as the stored `input` has the values that it has
  /// now, though nothing was computed from them.
  void assume(const Value& input);
  /// Tells the runner of an edit that was made straight on the IR.
  void noteChange() { changed_ = true; }

  void remark(const Node& node, std::string_view action, std::string detail = {});
  void remark(const Value& input, std::string_view action, Reason reason = Reason::None,
              std::string detail = {});
  void remarkKept(const Node& node, Reason reason, std::string detail = {});
  /// Adds a line to the summary and the reports.
  void note(const std::string& text) { log().notes.push_back(passName_ + ": " + text); }
  /// Makes the remarks of this pass suggest `remedy` for `reason`, instead of the usual one. With
  /// an empty `remedy`, they suggest none.
  void advise(Reason reason, std::string remedy) { remedies_[reason] = std::move(remedy); }

  /// The input's own FQN, or if this run made it, those that it came from.
  Sources sourcesOf(const Value& input);

  bool changed() const { return changed_; }
  /// Ends the pass: renews types, sweeps, and checks new and edited calls. The runner calls it.
  void finish();

 private:
  friend class Sweeper;

  Value& add(InputSpec spec, std::string inputName, Tensor tensor, const Sources& sources);
  std::optional<std::string> remedyFor(Reason reason) const;
  Node& insert(const Node& model, std::string target, std::vector<NamedArgument> arguments);
  Reason whyNotReplaceable(const Value& result, const Value& value, const Replacement& replacement);
  bool isCreated(const Node& node) const { return node.id() >= firstCreated_; }
  void noteWhatIsUnused();
  void noteEdit(const Node& call);
  void renewTypes();
  void verifyCalls();

  Session& session_;
  std::string passName_;
  std::optional<NameSupply> names_;
  std::map<uint32_t, Remark> discarded_;
  IdMap<Value, bool> isDiscardedInput_;
  std::map<std::pair<const Graph*, const Value*>, Value*> reached_;
  std::vector<const Value*> added_;
  std::map<Reason, std::string> remedies_;
  uint32_t firstCreated_ = program().graph().ids().nodes;
  /// For each call that was edited, whether it fitted its schema before.
  std::map<uint32_t, bool> didFit_;
  std::vector<const Value*> retyped_;
  std::shared_ptr<Correspondence> edit_;
  int64_t charged_ = 0;
  bool discardsAllUnused_ = false;
  bool changed_ = false;
};

/// The union of the lists, or just the longest if that has reached kMostSources.
Sources unite(const std::vector<Sources>& several);

}  // namespace pt2opt
