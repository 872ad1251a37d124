#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "fold/fold.h"
#include "pass/rewriter.h"

namespace pt2opt {

/// What earlier rounds of one fold have ruled out.
struct Refusals {
  struct Refusal {
    Reason reason = Reason::None;
    std::string detail;
  };

  IdMap<Node, Refusal> toCompute;
  IdMap<Value, Reason> toStore;
  /// Values that may be stored, but not as a contiguous copy.
  IdMap<Value, bool> toRelayOut;
  /// Counts the refusals in `toCompute`. The timeline depends on no others, so it is made anew only
  /// when this has grown.
  size_t refusedCalls = 0;
};

/// The program as one sequence of steps, with what is known ahead of time at each.
///
/// The calls inside a `no_grad` or autocast region stand in the place of the region. A value has
/// one name outside a subgraph and another inside, and its *origin* is the one that defines it.
/// Origins also reach into the bodies of control flow, for the operands that nothing writes.
class Timeline {
 public:
  using Index = size_t;
  static constexpr Index kNever = SIZE_MAX;

  /// A value is Varying if it depends on a user input, and Known if it can be computed now. It is
  /// Blocked if it is neither, as a random number is.
  enum class State : uint8_t { Varying, Blocked, Known };

  /// Why a value is Blocked.
  struct Obstacle {
    Reason reason = Reason::None;
    /// The call that is to blame, if one is.
    const Node* cause = nullptr;
  };

  struct Read {
    /// Its place among the slots of its node.
    size_t slot;
    Value* origin;
    /// The call looks at its type alone, as `zeros_like` does, so it need not be known.
    bool isShapeOnly = false;
  };

  struct Step {
    bool isKnown() const { return state == State::Known; }
    bool hasShapeOnlySelf() const { return !reads.empty() && reads.front().isShapeOnly; }

    /// A call, or the exit of a graph.
    Node* node;
    std::vector<Read> reads;
    State state = State::Varying;
    /// Why it is Blocked. Empty if the policy has no interest in the call.
    Obstacle obstacle;
    std::optional<DType> autocast;
    /// It is control flow, or inside some.
    bool isInControlFlow = false;
  };

  /// Where a known value comes from.
  struct Provenance {
    const Value* firstStored = nullptr;
    Sources sources;
    bool isDequantized = false;
  };

  Timeline(Rewriter& rewriter, const FoldPolicy& policy, const Evaluator& evaluator,
           const Refusals& refusals);

  const std::vector<Step>& steps() const { return steps_; }
  template <class MaybeConstValue>
  MaybeConstValue& originOf(MaybeConstValue& value) const {
    Value* origin = facts_.get(value).origin;
    return origin != nullptr ? *origin : value;
  }
  /// The known step that produces it; kNever for any other value.
  Index producerOf(const Value& origin) const { return facts_.get(origin).producer; }
  /// The known steps that write to an alias of it, in order.
  const std::vector<Index>& writersOf(const Value& value) const;
  /// The first value that is sure to equal this one: the result of the same call on the same
  /// operands, where nothing is written. Values with one representative are stored, and paid for,
  /// once. That matters since every layer of a model may make the same mask, and a copy each would
  /// use up the budget.
  const Value& representativeOf(const Value& origin) const {
    return representatives_.get(origin) != nullptr ? *representatives_.get(origin) : origin;
  }
  /// Where the value comes from, including whatever known steps write into it.
  Provenance provenanceOf(const Value& origin) const;
  /// The obstacle for a value that `writer` may write to. Null stands for the caller.
  Obstacle obstacleOfWrite(const Node* writer) const;

 private:
  struct Fact {
    State state = State::Varying;
    Obstacle obstacle;
    Index producer = kNever;
    Value* origin = nullptr;
    Provenance provenance;
  };

  /// What has been written to an alias set so far.
  struct Writes {
    std::vector<Index> known;
    Provenance provenance;
    /// Set by the first write that cannot be done ahead of time. From then on the set is Blocked.
    Obstacle unknownBecause;
  };

  /// What the regions and the control flow around a call mean for it.
  struct Mode {
    std::optional<DType> autocast;
    bool isInControlFlow = false;
    bool enablesGrad = false;
    bool hasForeignAutocast = false;
  };

  void addGraph(Graph& graph, const Mode& mode);
  void addRegion(Node& node, const HigherOrderCall& call, Mode mode);
  void addControlFlow(Node& node, const HigherOrderCall& call, Mode mode);
  void addCall(Node& node, const Mode& mode);
  Step& addStep(Node& node, const Mode& mode, FunctionRef<bool(const Argument&)> isRead);
  void bind(const Value& value);
  void findRepresentativesOfInputs(const Program& program);
  void findRepresentativesOfResults();

  /// The state of a value after the steps that were added so far, whose writes may have blocked it.
  std::pair<State, Obstacle> stateNow(const Value& origin) const;
  bool isShapeOnly(const Node& node, const Value& origin) const;
  std::optional<Reason> judge(const Node& node, const Mode& mode) const;
  bool foldsWhole(Node& node, const Mode& mode) const;
  Provenance provenanceOf(const Step& step) const;

  const Analysis& analysis_;
  const FoldPolicy& policy_;
  /// Only the constructor may use it, as each round has an evaluator of its own.
  const Evaluator& evaluator_;
  const Refusals& refusals_;
  std::vector<Step> steps_;
  IdMap<Value, Fact> facts_;
  IdMap<Value, const Value*> representatives_;
  std::unordered_map<Analysis::AliasSet, Writes> writes_;
};

}  // namespace pt2opt
