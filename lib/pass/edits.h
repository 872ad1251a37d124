#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/program.h"
#include "pass/log.h"

namespace pt2opt {

class Rewriter;
struct Session;

/// What the edits of a pass have done since the last sweep.
struct PendingEdits {
  /// Calls from this id on are new.
  uint32_t firstCreated = 0;
  std::map<uint32_t, Remark> discarded = {};
  IdMap<Value, bool> isDiscardedInput = {};
  bool discardsAllUnused = false;
  std::vector<const Value*> stored = {};
  std::vector<const Value*> retyped = {};
  /// For each call that was edited, whether it fitted its schema before.
  std::map<uint32_t, bool> didFit = {};
  /// By a subgraph and a stored input, the input that stands for it there.
  std::map<std::pair<const Graph*, const Value*>, Value*> reached = {};
};

/// The single edits that Rewriter::replace() is made of, for a pass that judges legality itself.
///
/// Nothing here asks whether a user of the program could tell. But each edit is recorded, so that
/// the sweeper cleans up after it, and the calls that it touched are held against their schemas.
class Edits {
 public:
  explicit Edits(Rewriter& rewriter);

  // Uses.

  /// Whether the uses of `value` can be given to `other` as far as names go: PyTorch wants each
  /// output to be a call of its own.
  static bool canForward(const Value& value, const Value& other);
  void forward(Value& value, Value& other);
  /// Gives the users of `value` the result of a new call on it, such as a cast, to read instead.
  void interpose(Value& value, Value& result);
  /// Asks `substitute` about each operand of a call or of an exit, in order, and puts what it gives
  /// in the operand's place. A stored input is passed into the call's graph on the way.
  void rewire(Node& user, FunctionRef<std::optional<Argument>(Value&)> substitute);
  /// The same, with the name of the operand's parameter.
  void rewire(Node& user,
              FunctionRef<std::optional<Argument>(Value&, std::string_view)> substitute);
  /// The same for just one operand.
  void rewire(Node& user, const Value& operand, const Argument& other);

  // Calls.

  /// Passes `argument` for the parameter `name`. The call's results must keep their types.
  void setArgument(Node& call, std::string_view name, Argument argument);
  /// For an exit or a higher-order call, whose arguments have no names.
  void setArgumentAt(Node& call, size_t index, Argument argument);
  /// Passes what `substitute` gives in the place of each argument that is a literal.
  void replaceLiterals(Node& call,
                       FunctionRef<std::optional<Literal>(const NamedArgument&)> substitute);
  void dropArguments(Node& call);
  void setOperator(Node& call, std::string_view op);
  Metadata& metadata(Node& call);
  void eraseMetadata(Node& call, std::string_view key);
  /// Erases a call that the pass has just created, and that nothing reads.
  void withdraw(Node& created);

  // Values and the rest of the program.

  /// Unlike Rewriter::retype(), this leaves the types downstream to the pass.
  Type& type(Value& value);
  TensorType& tensorType(Value& value) { return std::get<TensorType>(type(value)); }
  /// Visits every type that the program records, those of names that it does not define too.
  void forEachType(FunctionRef<void(Type&)> visit);
  void dropSpareTypes();
  void rename(Value& value, std::string name);
  /// Adds a user input, and leaves it to the pass to set the signature.
  Value& addInput(std::string name, Type type);
  /// For its tensors, ranges, notes and so on.
  Program& program();

  // Subgraphs.

  /// The value by which `graph` can read the stored `input`. For a subgraph, it is passed in as an
  /// operand.
  Value& reach(Graph& graph, Value& input);
  /// Returns the value that stands for `value` in `graph`. Only regions may lie between the two.
  /// Each region that the value has to leave gets a result for it, and each that it has to enter an
  /// operand.
  Value& bringInto(Graph& graph, Value& value);
  /// Puts the calls of one branch in the place of each `cond`: the first for true.
  void inlineBranches(const std::vector<std::pair<Node*, bool>>& conds);

  // Removal, which waits for the sweeper.

  /// Marks the call for removal, whatever its effects. The sweeper erases it if nothing uses it.
  void discard(const Node& node, std::string_view action, Sources sources = {},
               std::string detail = {});
  /// The same for a stored input, even if it is protected.
  void discard(const Value& input, std::string_view action, std::string detail = {});
  /// Makes the sweeper remove every unused pure call and tensor, not only those that this pass
  /// orphaned.
  void discardAllUnused() { pending_.discardsAllUnused = true; }
  /// Records that an edit is right only as long as the stored `input` has the values that it has
  /// now, though nothing was computed from them.
  void assume(const Value& input);

 private:
  void noteChange();
  void noteEdit(const Node& call);

  Rewriter& rewriter_;
  Session& session_;
  PendingEdits& pending_;
};

}  // namespace pt2opt
