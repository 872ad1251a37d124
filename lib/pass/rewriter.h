#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/analysis.h"
#include "ir/names.h"
#include "pass/log.h"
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
  /// Both are dropped after a pass that changes the program.
  std::unique_ptr<Analysis> analysis;
  std::optional<IdMap<Value, bool>> wasUnused;
  /// For each tensor that the run made, by FQN. Many share one list, as prefix sums do.
  std::map<std::string, Sources, std::less<>> sources = {};
  /// How many of those names were copied into the program.
  size_t copiedSources = 0;
};

/// A pass's way to the program. It keeps the report, and when the pass is done it removes the
/// calls and tensors that were discarded or orphaned. Until then, nothing is erased.
class Rewriter {
 public:
  Rewriter(Session& session, std::string passName);

  Program& program() { return session_.program; }
  const Protection& protection() const { return session_.settings.protection; }
  Listener& listener() { return session_.listener; }
  Log& log() { return session_.log; }
  Spill& spill() { return session_.spill; }
  Backend& backend();
  Analysis& analysis();
  NameSupply& names();

  /// How many more bytes the program could store when the pass began.
  int64_t room() const { return session_.mostStoredBytes - session_.log.after.storedBytes; }
  /// Takes `bytes` that the pass adds out of the budget's reckoning.
  void exempt(int64_t bytes) { session_.mostStoredBytes += bytes; }

  /// Visits the calls that a pass may change, in execution order and inside subgraphs too.
  void forEachCall(FunctionRef<void(Node&)> visit);

  /// Adds a stored tensor of the kind of `like`, with an FQN made from `stem`.
  Value& store(const InputSpec& like, std::string_view stem, Tensor tensor, const Sources& sources,
               std::string inputName = {});
  /// The same under a whole `fqn`, which may lie in a module, and has to be free.
  Value& storeAs(const InputSpec& like, const std::string& fqn, Tensor tensor,
                 const Sources& sources);
  /// What stands for the stored input `input` inside `graph`.
  Value& reach(Graph& graph, Value& input);
  /// Adds a call of one result before `model`, with its metadata. The arguments are positional.
  Value& insertCall(const Node& model, std::string_view op, std::vector<NamedArgument> arguments,
                    Type type);
  /// Whether the uses of `value` can be given to `other` as far as names go: PyTorch wants each
  /// output to be a call of its own.
  static bool canForward(const Value& value, const Value& other);
  void forward(Value& value, Value& other);

  /// Has the call removed, whatever its effects, once nothing uses it.
  void discard(const Node& node, std::string_view action, Sources sources = {},
               std::string detail = {});
  /// Has the stored input removed, whatever it is, once nothing uses it.
  void discard(const Value& input, std::string_view action, std::string detail = {});
  /// Has every unused pure call and tensor removed, not only those that this pass orphaned.
  void discardAllUnused() { discardsAllUnused_ = true; }
  /// For an edit made straight on the IR.
  void noteChange() { changed_ = true; }

  void remark(const Node& node, std::string_view action, std::string detail = {});
  void remark(const Value& input, std::string_view action, Reason reason = Reason::None,
              std::string detail = {});
  void remarkKept(const Node& node, Reason reason, std::string detail = {});
  /// Has the remarks of this pass give `remedy` for `reason`; with an empty one, none.
  void advise(Reason reason, std::string remedy) { remedies_[reason] = std::move(remedy); }

  /// The input's own FQN, or if this run made it, those that it came from.
  Sources sourcesOf(const Value& input);

  bool changed() const { return changed_; }
  void finish();

 private:
  friend class Sweeper;

  Value& add(InputSpec spec, std::string inputName, Tensor tensor, const Sources& sources);
  std::optional<std::string> remedyFor(Reason reason) const;

  Session& session_;
  std::string passName_;
  std::optional<NameSupply> names_;
  std::map<uint32_t, Remark> discarded_;
  IdMap<Value, bool> isDiscardedInput_;
  std::map<std::pair<const Graph*, const Value*>, Value*> reached_;
  std::vector<const Value*> added_;
  std::map<Reason, std::string> remedies_;
  bool discardsAllUnused_ = false;
  bool changed_ = false;
};

/// All of them together, up to kMostSources.
Sources unite(const std::vector<Sources>& several);

}  // namespace pt2opt
