#pragma once

#include <vector>

#include "measure/example.h"

namespace pt2opt {

/// A program as lowering sees it: functional, with regions inlined, and without the calls that no
/// result needs. Every question about a value is one about its origin.
class Dataflow {
 public:
  explicit Dataflow(const Program& program);

  const Program& program() const { return program_; }
  const Example& example() const { return example_; }
  /// The calls that stay, in order. Those in a body of control flow follow their owner.
  const std::vector<Node*>& calls() const { return calls_; }
  /// The calls that stay and read the value.
  const std::vector<Node*>& readersOf(Value& value) const { return notesOn(value).readers; }
  /// Whether a call that stays reads the value, or a graph returns it.
  bool isNeeded(Value& value) const { return notesOn(value).isNeeded; }
  /// Null if there is none.
  const Node* firstReaderOf(Value& value) const {
    return readersOf(value).empty() ? nullptr : readersOf(value).front();
  }

  /// The value whose memory this one is a view of, or else itself.
  Value& rootOf(Value& value) const;
  /// A call that stays and writes to the value or through a view of it; else null. For an input of
  /// a functional program, the call that gives its new value.
  const Node* writerOf(Value& value) const { return notesOn(value).writer; }
  /// Whether an input of the program is written, and export has recorded that it needs gradients.
  /// PyTorch then loads it as a leaf, which nothing may write to.
  bool isWrittenWithGradients(Value& input) const {
    return writerOf(input) != nullptr && input.tensorType() != nullptr &&
           input.tensorType()->requiresGrad && !input.is(InputKind::Parameter);
  }
  /// Whether it follows from stored tensors that never change.
  bool isConstant(Value& value) const { return notesOn(value).isConstant; }

 private:
  struct Notes {
    Value* base = nullptr;
    Value* root = nullptr;
    const Node* writer = nullptr;
    std::vector<Node*> readers;
    bool isNeeded = false;
    /// For a root: a call that stays reads its memory, at or after the place that the walk has
    /// reached.
    bool isMemoryRead = false;
    bool isConstant = false;
  };

  const Notes& notesOn(Value& value) const;
  void findViews(const std::vector<Node*>& calls);
  void findNeeded(const std::vector<Node*>& calls);
  void need(Value& value);
  bool staysForItsWrites(const Node& call);
  void findConstants();

  const Program& program_;
  Example example_;
  std::vector<Node*> calls_;
  IdMap<Value, Notes> notes_;
};

}  // namespace pt2opt
