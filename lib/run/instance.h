#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "eval/interpreter.h"
#include "ir/program.h"

namespace pt2opt {

/// A program with state of its own, as `ExportedProgram.module()` is. Nothing that it does reaches
/// the program's files or the caller's inputs.
class Instance {
 public:
  struct Outcome {
    /// What the caller gets.
    std::vector<Datum> results;
    /// The user inputs as the call left them.
    std::vector<Datum> inputs;
  };

  Instance(const Program& program, Backend& backend, Interpreter::Hooks hooks = {});

  /// With a checkpoint, it leaves out the calls before that.
  Outcome call(const std::vector<Datum>& userInputs, Interpreter::Checkpoint from = {}) {
    return callWithoutCopying(copiesOf(userInputs), std::move(from));
  }
  /// The two halves of call(). An input that is a view of the state stays one.
  std::vector<Datum> copiesOf(std::vector<Datum> userInputs) const;
  Outcome callWithoutCopying(std::vector<Datum> userInputs, Interpreter::Checkpoint from = {});
  /// Makes a part of a call. It is for a program that does not write to its state.
  Interpreter::Checkpoint runUpTo(size_t position, const std::vector<Datum>& userInputs,
                                  Interpreter::Checkpoint from);

  /// For a caller that makes the calls itself, in an order of its own: the user inputs as the graph
  /// takes them, any other input, and the results of one call.
  std::vector<Datum> asArguments(const std::vector<Datum>& userInputs) const;
  const Datum& argumentFor(const Value& input);
  std::vector<Datum> resultsOf(const Node& call, Interpreter::Lookup lookup) {
    return interpreter_.runCall(call, lookup, {.defaultDType = defaultDType_});
  }
  /// Lets go of its copies of the stored tensors, which are then as they were saved.
  void reset();

  void limitIterations(int64_t most) { interpreter_.limitIterations(most); }
  /// Has the stored inputs that `isReadOnly` vouches for read where they are, with no private copy.
  /// Each is then in memory only while a call reads it.
  void readInPlace(std::function<bool(const Value&)> isReadOnly) {
    isReadOnly_ = std::move(isReadOnly);
  }

  /// Whether a stored tensor has this name. One inside a subclass goes by its innerName().
  bool hasState(const std::string& fqn) const { return saved_.contains(fqn); }
  /// A stored tensor as it is now.
  Tensor stateOf(const std::string& fqn);
  /// Whether the tensor is a view of the state.
  bool isState(const Tensor& tensor) const { return stateStorages_.contains(tensor.storage); }
  /// The FQNs of the stored tensors that are not as they were saved, among those `wanted`.
  std::vector<std::string> changedState(FunctionRef<bool(const std::string&)> wanted);
  /// Resets these stored tensors to their saved values.
  void restore(const std::vector<std::string>& fqns);

 private:
  struct Saved {
    const Tensor* tensor;
    bool inStateDict;
  };

  Tensor copyOf(const Saved& saved);
  Datum datumFor(const Value& input);
  /// One datum per input of the graph. It makes the user inputs sparse where that is declared.
  std::vector<Datum> withState(std::vector<Datum>& userInputs);
  Interpreter::Hooks watchingReshapes(Interpreter::Hooks hooks);

  const Program& program_;
  Backend& backend_;
  DType defaultDType_;
  std::function<bool(const Value&)> isReadOnly_;
  /// Calls such as `x.t_()` change the geometry of a tensor that the caller or the module holds.
  /// These are the inputs that the current call has reshaped so, each with its latest geometry.
  std::shared_ptr<std::map<const Value*, Geometry>> reshaped_ =
      std::make_shared<std::map<const Value*, Geometry>>();
  std::map<std::string, Geometry> reshapedState_;
  Interpreter interpreter_;
  std::map<std::string, Saved> saved_;
  /// Private copies of the storages. Tensors share them as they would after loading in PyTorch. A
  /// file is mapped, not read.
  std::map<PayloadKey, StoragePtr> state_;
  std::set<StoragePtr> stateStorages_;
  /// A cache of datumFor(), which saves looking up each weight by name on each call.
  IdMap<Value, std::optional<Datum>> keptInputs_;
};

}  // namespace pt2opt
