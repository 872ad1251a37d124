#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/program.h"

namespace pt2opt {

/// How a program is called, as one thing to edit.
///
/// A file describes its inputs in five places: the graph, the pytree that says how arguments nest,
/// the ranges of symbols, the guards and the sample inputs. PyTorch loads a file in which these
/// disagree, and fails later. Each edit here keeps them in step.
class CallSignature {
 public:
  explicit CallSignature(Program& program) : program_(program) {}

  /// Adds a user input after all others. Like eraseInput() and setInputs(), it calls
  /// inputsChanged() itself.
  Value& addInput(std::string name, Type type);
  /// Removes a user input, which must be unused. Returns whether the others still nest as they did,
  /// which they do unless it was part of something like a named tuple.
  bool eraseInput(const Value& input);
  /// Makes `inputs` the user inputs, passed by position. Any other user input is removed, unless it
  /// is still used.
  void setInputs(const std::vector<Value*>& inputs);
  /// To be called after user inputs were added, removed or given other types. If their number has
  /// changed, they are all passed by position from then on. The guards and the sample inputs
  /// describe the old inputs, so they are dropped.
  void inputsChanged();

  /// Makes these what the caller gets. Tokens and mutations stay.
  void setResults(const std::vector<Value*>& results);
  /// Removes an output of the graph that does not reach the caller: a mutation or a token.
  void eraseOutput(size_t index);
  /// To be called after results were added or removed. If their number has changed, they are
  /// returned as one flat tuple from then on, or as a lone value.
  void resultsChanged();

  /// `size` is a symbol or an expression such as "2*s0". A bound that is left out is open.
  void setRange(const std::string& size, std::optional<int64_t> min, std::optional<int64_t> max);

  /// Python expressions that PyTorch checks on the inputs of each call.
  std::vector<std::string> guards() const;
  void setGuards(const std::vector<std::string>& guards);

  /// A `torch.save` of `(args, kwargs)`; null for none.
  void setSampleInputs(StoragePtr saved) { program_.sampleInputs = std::move(saved); }

  /// The pytree of `count` positional arguments, and that of `count` results.
  static std::string positionalTree(size_t count);
  static std::string resultTree(size_t count);

 private:
  void passByPosition();
  void setArguments(std::string tree, const std::vector<std::string>& names);
  ModuleCall& root();

  Program& program_;
};

}  // namespace pt2opt
