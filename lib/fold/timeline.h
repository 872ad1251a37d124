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
  IdMap<Value, bool> toRelayOut;
};

/// The program as one sequence of steps, with what is known ahead of time at each.
///
/// Regions are transparent: their calls stand in their place, and a value that crosses their edge
/// is known by its origin. So are the shared operands of control flow, unless they are written.
class Timeline {
 public:
  using Index = size_t;
  static constexpr Index kNever = SIZE_MAX;

  /// A value is Blocked if no user input reaches it, and yet it cannot be folded.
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
    /// A stand-in of the recorded type will do.
    bool needsOnlyType = false;
  };

  struct Step {
    bool isKnown() const { return state == State::Known; }

    /// A call, or the exit of a graph.
    Node* node;
    std::vector<Read> reads;
    State state = State::Varying;
    /// For a Blocked one that is the pass's business.
    Obstacle obstacle;
    std::optional<DType> autocast;
    /// It is control flow, or inside some.
    bool isInControlFlow = false;
  };

  /// Where a known value comes from.
  struct Lineage {
    const Value* firstStored = nullptr;
    Sources sources;
    bool isDequantized = false;
  };

  Timeline(Rewriter& rewriter, const FoldPolicy& policy, const Refusals& refusals);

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
  /// The first unwritten result of an equal call on equal operands, or else the value itself. Every
  /// layer of a model makes the same mask, and storing each would use up the budget before dedup
  /// ran.
  const Value& twinOf(const Value& origin) const {
    return twins_.get(origin) != nullptr ? *twins_.get(origin) : origin;
  }
  /// With all that known steps write into it.
  Lineage lineageOf(const Value& origin) const;
  /// What it means for a fold that `writer` may write to a value; null stands for the caller.
  Obstacle obstacleOfWrite(const Node* writer) const;

 private:
  struct Fact {
    State state = State::Varying;
    Obstacle obstacle;
    Index producer = kNever;
    Value* origin = nullptr;
    Lineage lineage;
  };

  /// What has been written to a group of aliases so far.
  struct Writes {
    std::vector<Index> known;
    Lineage lineage;
    /// Set from the first write on that cannot be done ahead of time.
    Obstacle spoiledBy;
  };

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
  void findStoredTwins(const Program& program);
  void findTwins();

  std::pair<State, Obstacle> stateNow(const Value& origin) const;
  bool isTemplate(const Node& node, const Value& origin) const;
  std::optional<Reason> judge(const Node& node, const Mode& mode) const;
  bool foldsWhole(Node& node, const Mode& mode) const;
  Lineage lineageOf(const Step& step) const;

  const Analysis& analysis_;
  const FoldPolicy& policy_;
  const Refusals& refusals_;
  std::vector<Step> steps_;
  IdMap<Value, Fact> facts_;
  IdMap<Value, const Value*> twins_;
  std::unordered_map<Analysis::Group, Writes> writes_;
};

}  // namespace pt2opt
