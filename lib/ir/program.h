#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "ir/graph.h"
#include "ir/tensor/tensor.h"

namespace pt2opt {

/// The plain tensors inside a tensor subclass, by attribute. One inside another subclass has a
/// path, such as "inner.scale".
using InnerTensors = std::map<std::string, Tensor, std::less<>>;

/// A parameter, buffer, constant or object, under its FQN.
struct Stored {
  enum class Form {
    Tensor,
    /// `pickled` holds it; `tensor` describes it and has no values.
    Subclass,
    /// `pickled` holds it.
    ScriptObject,
    PythonObject,
  };

  Tensor tensor;
  bool inStateDict = true;
  bool isParameter = false;
  Form form = Form::Tensor;
  StoragePtr pickled;
  Passthrough passthrough;
  /// For a tensor that a pass has made: the FQNs of the loaded tensors that it was computed from.
  /// To bound memory, only the first is listed once a run has listed a million in all.
  std::optional<std::vector<std::string>> sources;
  /// For a subclass: its class and its plain tensors, as far as `pickled` shows them without being
  /// run. Changing them changes no output, since writers use `pickled` alone.
  std::string className = {};
  InnerTensors innerTensors = {};
};

/// Two tensors share a payload in a `.pt2` exactly when they have the same key: the storage,
/// whether they are in the state_dict, the dtype and the device.
using PayloadKey = std::tuple<const Storage*, bool, DType, Device>;
PayloadKey payloadKey(const Tensor& tensor, bool inStateDict);

/// Adds up the bytes that tensors take in a file, each payload once.
class PayloadCounter {
 public:
  /// Both return the bytes that were not counted before.
  int64_t add(const Tensor& tensor, bool inStateDict);
  int64_t add(const Stored& stored);
  int64_t total() const { return total_; }

 private:
  std::set<PayloadKey> seen_;
  int64_t total_ = 0;
};

enum class OutputKind {
  User,
  Loss,
  Token,
  BufferMutation,
  ParameterMutation,
  UserInputMutation,
  ParameterGradient,
  UserInputGradient,
};

/// What an output of the top graph stands for.
struct OutputSpec {
  OutputKind kind = OutputKind::User;
  /// The FQN or input name that a mutation or gradient is of.
  std::string target;
  Passthrough passthrough;

  bool isMutation() const {
    return kind >= OutputKind::BufferMutation && kind <= OutputKind::UserInputMutation;
  }
  bool reachesCaller() const { return !isMutation() && kind != OutputKind::Token; }
  bool targetsStored() const {
    return kind == OutputKind::BufferMutation || kind == OutputKind::ParameterMutation ||
           kind == OutputKind::ParameterGradient;
  }
};

/// An entry of `module_call_graph`. One with a signature pins the values that it names.
struct ModuleCall {
  std::string fqn;
  bool hasSignature = false;
  std::vector<Argument> inputs;
  std::vector<Argument> outputs;
  /// How the caller's arguments nest, as PyTorch's pytree JSON.
  std::string inputTree;
  Passthrough signaturePassthrough;
  Passthrough passthrough;
  /// How the results nest, likewise.
  std::string outputTree = {};
};

/// The bounds of a symbol, or of an expression such as "2*s0".
struct Range {
  std::optional<int64_t> min;
  std::optional<int64_t> max;
  Passthrough passthrough;
};

/// "2 <= s0 <= 12".
std::string toString(const Range& range, const std::string& symbol);

/// Who wrote a program, and in which terms.
struct Origin {
  /// The schema of PyTorch 2.14.
  static constexpr int64_t kMajor = 8;
  static constexpr int64_t kMinor = 20;

  int64_t schemaMajor = kMajor;
  int64_t schemaMinor = kMinor;
  std::string torchVersion;
  /// "TRAINING", "ATEN" or "EDGE".
  std::string dialect;

  bool isEdge() const { return dialect == "EDGE"; }
  /// Whether its calls may write to their arguments, or return them unchanged.
  bool isTraining() const { return dialect == "TRAINING"; }
  /// Whether the schema is that of PyTorch 2.5 or of ExecuTorch.
  bool hasOldSchema() const { return schemaMajor < kMajor; }
  /// Whether the schema is an old one or that of PyTorch 2.6. Their loaders reject the `kind` of an
  /// argument, and they write the results of subgraphs in a way that later ones cannot read.
  bool predatesPyTorch27() const {
    return hasOldSchema() || (schemaMajor == kMajor && schemaMinor < 7);
  }
};

/// All of a program but its graph.
struct ProgramData {
  using State = std::map<std::string, Stored, std::less<>>;

  /// Its name in an archive.
  std::string name = "model";
  Origin origin;
  State state;
  /// One per output of the graph.
  std::vector<OutputSpec> outputSpecs;
  std::vector<ModuleCall> moduleCalls;
  std::map<std::string, Range, std::less<>> ranges;
  /// A `torch.save` of the example `(args, kwargs)`; null if there is none.
  StoragePtr sampleInputs;

  struct {
    Passthrough program, module, signature, weightsConfig, constantsConfig;
  } passthrough;
};

/// An exported program: a graph, what its inputs and outputs stand for, and its tensors.
class Program : public ProgramData {
 public:
  Program() : ids_(std::make_unique<Ids>()), graph_(std::make_unique<Graph>(*ids_)) {}

  Graph& graph() const { return *graph_; }

  /// What a stored input stands for.
  const Stored& storedFor(const Value& input) const { return state.at(input.spec()->fqn); }
  Stored& storedFor(const Value& input) { return state.at(input.spec()->fqn); }

  std::vector<Value*> inputsOfKind(InputKind kind) const;
  /// The FQNs of the state: those of the inputs in their order, then any others.
  std::vector<std::string> stateOrder() const;

  /// Calls in all graphs.
  int64_t countCalls() const;
  /// The bytes that the state takes in a `.pt2`.
  int64_t storedBytes() const;

  /// The target that names `op`, such as "aten.clone.default", in this program's dialect.
  std::string targetFor(std::string_view op) const;

 private:
  std::unique_ptr<Ids> ids_;
  std::unique_ptr<Graph> graph_;
};

/// "parameter", "buffer", "constant", ...
std::string_view nameOf(InputKind kind);
/// "user_output", "buffer_mutation", ...: PyTorch's words.
std::string_view nameOf(OutputKind kind);

}  // namespace pt2opt
