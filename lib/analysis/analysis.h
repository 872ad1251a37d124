#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "analysis/effects.h"
#include "analysis/reason.h"
#include "ir/program.h"

namespace pt2opt {

struct HigherOrderCall;
class TypeDeriver;

/// Which stored tensors may be taken for constants. Each choice includes those after it.
enum class Freeze : uint8_t { All, Buffers, Constants };

/// What the user keeps the passes from touching.
struct Protection {
  /// Whether a glob in `skip` matches the call or the input.
  bool skips(const Node& node) const;
  bool skips(const Value& input) const;
  /// Why the stored tensor behind `input` has to stay as it is, whatever the program does with it.
  Reason of(const Program& program, const Value& input) const;
  /// Like of(), for a pass that keeps the tensor's values but stores it in another way, and so
  /// under another FQN.
  Reason ofName(const Value& input) const;

  Freeze freeze = Freeze::All;
  /// Globs for nodes, operators, modules and FQNs.
  std::vector<std::string> skip;
  /// Globs for the unknown operators that need no protection: the user vouches that they are pure.
  std::vector<std::string> pureOperators = {};
};

/// What is true of any value in a set of values that may share a storage.
struct AliasFacts {
  bool isWritten = false;
  bool isReturned = false;
  /// A call changes the sizes or strides of one of the values in place.
  bool isReshaped = false;
  /// Some call can see offsets, or the storage around a value.
  bool isStorageSeen = false;
  /// It is an operand of control flow, no two of which may share a storage.
  bool entersControlFlow = false;
  /// It is an output of a body of control flow, which must not share a storage with anything.
  bool leavesControlFlow = false;
  /// One of the values is an input of the program: a user input or a stored tensor.
  bool hasInput = false;
  bool requiresGrad = false;
  /// It may be conjugated, negated or zero by a flag, which a copy would carry out.
  bool isLazy = false;
  bool hasGradientOutput = false;
  /// It holds a stored tensor that `--freeze` does not cover.
  bool isProtected = false;
  /// See Analysis::writerOf().
  const Node* writer = nullptr;
};

/// Effects and aliases of a whole program: the one place that says what is legal.
///
/// Making one takes linear time. It describes the program as it was then, and stays usable while a
/// pass rewires uses and adds calls, but not after a call is erased. References that it returns
/// stay valid as it grows.
class Analysis {
 public:
  /// Values are in one alias set if they may share a storage at any time.
  using AliasSet = uint32_t;

  Analysis(const Program& program, Backend& backend, const Protection& protection);

  /// Analyses a call that was created after the analysis was. Does nothing for a call that it
  /// knows.
  void add(const Node& node);
  /// For a stored input that was added after the analysis was. Otherwise no size that follows from
  /// it would be trusted.
  void addStored(const Value& input) { notes_[input].trust = Trust::Sizes; }

  const Effects& effects(const Node& node) const { return allEffects_[placeOfEffects_.get(node)]; }
  AliasSet aliasSetOf(const Value& value) const;
  const AliasFacts& facts(const Value& value) const { return facts_[aliasSetOf(value)]; }

  /// Why a stored input is not a constant; Reason::None if it is one.
  Reason whyNotFrozen(const Value& input) const;
  /// Whether a mutation or gradient output names this input, which then has to stay.
  bool isTarget(const Value& input) const { return notes_.get(input).isTarget; }
  /// Whether it may be a subclass or a batched tensor, on which operators mean something else.
  bool isOpaque(const Value& value) const { return notes_.get(value).isOpaque; }
  /// How much of its recorded type is the real one. Ask before relying on any of it.
  Trust trustIn(const Value& value) const { return notes_.get(value).trust; }
  bool hasTrueStrides(const Value& value) const { return trustIn(value) == Trust::Strides; }
  Regularity regularityOf(const Value& value) const { return notes_.get(value).regularity; }
  /// Whether autograd may be tracking it, if the program is called with gradients on.
  bool mayBeTracked(const Value& value) const { return notes_.get(value).mayBeTracked; }
  bool hasWrites() const { return hasWrites_; }
  /// Whether it calls an operator that autograd cannot differentiate, as `quantize` adds them.
  bool lacksDerivative() const { return lacksDerivative_; }
  bool hasPinnedValues() const { return hasPinnedValues_; }
  /// Why no pass may remove or change the call; Reason::None if one may.
  Reason whyUntouchable(const Node& node) const;

  /// The value that `value` stands for across the edge of a subgraph: the operand for an input of
  /// a body, the output of the body for a result of a region. Null for any other.
  Value* boundTo(const Value& value) const { return notes_.get(value).boundTo; }
  /// Follows boundTo() for as long as it leads on.
  const Value& outermost(const Value& value) const {
    const Value* outer = &value;
    while (boundTo(*outer) != nullptr) outer = boundTo(*outer);
    return *outer;
  }
  /// The frozen stored input that `value` is, also from inside a subgraph; else null.
  const Value* frozenInput(const Value& value) const;

  /// Why `value` cannot be replaced by the equal `other`, with which it would then share a storage.
  Reason whyNotShareable(const Value& value, const Value& other) const;
  /// The first call that may write to an alias of it; null if none does, or only the caller.
  const Node* writerOf(const Value& value) const { return facts(value).writer; }
  /// The type deriver for this program, shared so that its answers are cached.
  TypeDeriver& deriver() const { return *deriver_; }
  /// Records that the two now share a storage.
  void share(const Value& a, const Value& b);

 private:
  struct Notes {
    Value* boundTo = nullptr;
    bool isTarget = false;
    bool isOpaque = false;
    Trust trust = Trust::Nothing;
    Regularity regularity = Regularity::Unknown;
    bool mayBeTracked = false;
  };

  AliasFacts& factsToEdit(const Value& value) { return facts_[aliasSetOf(value)]; }
  void visitInputs();
  void visit(const Graph& graph);
  void visit(const Node& node);
  void visitBodies(const Node& node, const HigherOrderCall& call);
  void visitOutputs();
  void spreadWritesThroughCaller();
  void noteWrite(const Value& value, const Node& writer);
  void judgeTypes(const Node& node);
  Notes notesAcrossEdge(const Value& value, Value& bound) const;

  const Program& program_;
  Backend& backend_;
  const Protection& protection_;
  std::shared_ptr<TypeDeriver> deriver_;
  /// The first entry is empty, and stands for any call that was not visited.
  std::deque<Effects> allEffects_ = {Effects()};
  IdMap<Node, size_t> placeOfEffects_;
  IdMap<Value, Notes> notes_;
  /// A union-find forest over value ids. It grows when it is asked about a new value.
  mutable std::vector<AliasSet> parents_;
  mutable std::deque<AliasFacts> facts_;
  bool hasPinnedValues_ = false;
  bool hasWrites_ = false;
  bool lacksDerivative_ = false;
};

}  // namespace pt2opt
