#pragma once

#include <map>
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

  Instance(const Program& program, Backend& backend, Interpreter::Hooks hooks = {})
      : program_(program), backend_(backend), interpreter_(backend, std::move(hooks)) {}

  Outcome call(const std::vector<Datum>& userInputs);

  /// A stored tensor as it is now.
  Tensor stateOf(const std::string& fqn) {
    return privately(program_.state.at(fqn).tensor, state_);
  }

 private:
  using Copies = std::map<StoragePtr, StoragePtr>;

  /// On a copy of its storage that is shared with its aliases. A file is mapped, not read.
  static Tensor privately(Tensor tensor, Copies& copies);

  const Program& program_;
  Backend& backend_;
  Interpreter interpreter_;
  Copies state_;
};

/// A name for each value that is unique in the program: its own, or else `SUBGRAPH.NAME`.
IdMap<Value, std::string> uniqueNames(const Program& program);

}  // namespace pt2opt
