#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "eval/backend.h"
#include "ir/graph.h"

namespace pt2opt {

struct HigherOrderCall;

/// Runs graphs on a back end. It must not outlive an edit of the program.
class Interpreter {
 public:
  using Lookup = FunctionRef<Datum(const Value&)>;

  /// Gives results for calls that have no kernel.
  class StandIn {
   public:
    StandIn() = default;
    StandIn(const StandIn&) = delete;
    StandIn& operator=(const StandIn&) = delete;
    virtual ~StandIn() = default;

    virtual bool covers(const Node& node) const = 0;
    /// One datum per result. `symbols` are the sizes that the run has met so far.
    virtual std::vector<Datum> resultsOf(const Node& node, Lookup lookup,
                                         const SymbolValues& symbols) = 0;
  };

  struct Hooks {
    /// Sees each result as it is produced, before any later call can write to it.
    std::function<void(const Value&, const Datum&)> onResult;
    /// If set, a call that cannot be run is reported here with the cause, and the run goes on
    /// with unknown results. Without it, that is an input error.
    std::function<void(const Node&, const std::string&)> onUnknown;
    StandIn* standIn = nullptr;
    /// Sees each input of the top graph as a run starts.
    std::function<void(const Value&, const Datum&)> onInput = nullptr;
    /// Sees each call before it is made, and the exit of each graph.
    std::function<void(const Node&)> beforeCall = nullptr;
    /// Sees the operands of each call that is about to be made, and the options that it runs under.
    std::function<void(const Node&, Lookup, const CallOptions&)> onOperands = nullptr;
    /// If set, results only have to be close to PyTorch's, so large products of 16-bit floats are
    /// computed in float32, which is quicker.
    bool mayRoundDifferently = false;
    /// If it gives a datum for a call, that is the call's one result, and the kernel is not run.
    std::function<std::optional<Datum>(const Node&, Lookup)> substitute = nullptr;
  };

  /// A run of the top graph that has stopped before the call at `position`, and what it has
  /// computed for the calls to come. It also serves a copy of the graph that is alike up to there.
  struct Checkpoint {
    size_t position = 0;
    std::vector<const Value*> values;
    std::vector<Datum> data;
  };

  Interpreter(Backend& backend, Hooks hooks, int64_t mostIterations = limits::kRunLoopIterations)
      : backend_(backend), hooks_(std::move(hooks)), mostIterations_(mostIterations) {}

  /// One datum per input in, one per output out. Values are freed at their last use. A failure
  /// names the node, its arguments and its source line.
  std::vector<Datum> run(const Graph& graph, std::vector<Datum> inputs,
                         const CallOptions& options = {}) {
    return resume(graph, std::move(inputs), Checkpoint(), options);
  }
  /// The same, but without the calls that came before the checkpoint.
  std::vector<Datum> resume(const Graph& graph, std::vector<Datum> inputs, Checkpoint from,
                            const CallOptions& options);
  /// Runs the calls from the checkpoint up to `position`.
  Checkpoint runUpTo(size_t position, const Graph& graph, std::vector<Datum> inputs,
                     Checkpoint from, const CallOptions& options);

  /// Makes one call as a run would, for a caller that orders the calls and keeps their values.
  std::vector<Datum> runCall(const Node& call, Lookup lookup, const CallOptions& options);

  void limitIterations(int64_t most) { mostIterations_ = most; }

  /// `gap` is quoted in the error for an operator or an argument that LibTorch lacks. See
  /// seriesGap().
  void blameMissingOperatorsOn(std::string gap) { seriesGap_ = std::move(gap); }

  /// Runs one call, and returns one datum per result. A view reads none of its base's bytes.
  std::vector<Datum> evaluate(const Node& node, Lookup lookup, const CallOptions& options);

 private:
  /// A call of an operator, with its arguments in the order of the schema.
  struct Binding {
    /// An argument that reads values. `value` is set if it is just one.
    struct Operand {
      size_t place;
      const Argument* argument;
      const Value* value;
    };

    const OperatorSchema* schema;
    /// The literals are filled in once, and the operands only for the time of a call.
    Backend::Arguments arguments;
    std::vector<Operand> operands;
    /// The kernel's result can be used as it is. The call is then made without a look at its node,
    /// which is seldom in the processor's cache.
    bool isPlain = false;
  };

  /// What is the same each time that a call is made. Working it out takes a few microseconds, which
  /// is as long as a small kernel takes.
  struct Step {
    const Node* node;
    /// Set if it calls an operator that has a kernel.
    std::optional<Binding> binding = std::nullopt;
    std::optional<DType> defaultDType = std::nullopt;
    std::vector<const Value*> operands = {};
    std::vector<const Value*> results = {};
    /// The values that no later step reads.
    std::vector<const Value*> dying = {};
  };

  /// One per call, and a last one for the exit.
  std::vector<Step>& stepsOf(const Graph& graph);
  /// Returns the outputs, if the exit is among the steps before `end`.
  std::vector<Datum> runSteps(const Graph& graph, std::vector<Datum> inputs, Checkpoint from,
                              size_t end, const CallOptions& options);
  std::optional<Binding> bind(const Node& node);
  void define(const Value& value, Datum datum);
  void runStep(Step& step, CallOptions options);
  /// Why there is no way to compute the call, whatever its operands; nothing if there is one.
  std::optional<Error> lackOfKernel(const Node& node);
  /// The error if an operand has no values, or a result is on the meta device; else nothing.
  std::optional<Error> lackOfValues(const Node& node) const;
  /// Gives a call that cannot be run unknown results, or throws if there is no Hooks::onUnknown.
  void skip(const Node& node, const Error& obstacle);
  bool isUnknown(const Datum& datum) const;

  /// Turns what a call returned into one datum per result of its node, each labelled with its
  /// recorded device. With `isFlat`, the items of a returned list come one by one already.
  static std::vector<Datum> toResults(const Node& node, std::vector<Datum> returned, bool isFlat);
  std::vector<Datum> callOperator(const Node& node, Binding& binding, Lookup lookup,
                                  const CallOptions& options);
  std::vector<Datum> callKernel(const Node& node, const OperatorSchema& schema,
                                const Backend::Arguments& arguments, const CallOptions& options);
  std::vector<Datum> callHigherOrder(const Node& node, const HigherOrderCall& call, Lookup lookup,
                                     CallOptions options);
  std::vector<Datum> loopWhile(const HigherOrderCall& call, std::vector<Datum> operands,
                               const CallOptions& options);
  std::vector<Datum> loopOverRows(const HigherOrderCall& call, std::vector<Datum> operands,
                                  const CallOptions& options);
  std::vector<Datum> scanNoRows(const HigherOrderCall& call, std::vector<Datum> operands,
                                const CallOptions& options);
  void countIteration();
  bool isTrue(const Datum& condition);

  Backend& backend_;
  Hooks hooks_;
  int64_t mostIterations_;
  int64_t iterations_ = 0;
  std::string seriesGap_;
  /// Kept only for a stand-in.
  SymbolValues symbols_;
  IdMap<Value, std::optional<Datum>> values_;
  std::unordered_map<const Graph*, std::vector<Step>> steps_;
  IdMap<Node, size_t> placeAmongSteps_;
  /// Storages that a call which could not be run may have written.
  std::unordered_set<StoragePtr> spoiled_;
};

/// Whether one of the call's results is recorded on the meta device, and so has no values.
bool givesMetaTensor(const Node& node);

/// The options that hold inside the body of `region`, if its settings are literals.
CallOptions optionsInside(const Node& region, CallOptions outside);

/// The options that hold where `call` stands, given the regions around it.
CallOptions optionsAround(const Node& call);

/// Whether `region` may turn autocast on for another device than the CPU.
bool castsForAnotherDevice(const Node& region);

/// Throws an input error unless the vectors of a batch norm have one number per channel.
/// `batch_norm` checks this, but the kernels that it decomposes to run past the end of a vector.
void checkChannels(const OperatorSchema& schema, const Backend::Arguments& arguments);

/// The argument as a datum, with each value that it reads looked up.
Datum toDatum(const Argument& argument, Interpreter::Lookup lookup);

}  // namespace pt2opt
