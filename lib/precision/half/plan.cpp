#include "precision/half/plan.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "ir/ops/higher_order.h"
#include "support/text.h"

namespace pt2opt::precision {
namespace {

/// Walks forwards, and decides each call from the memory that it reads. Memory is narrow if a
/// narrow call has made it. Wide memory is *moderate* if its numbers are known to be small enough
/// to cast, as those of a sine are. Unlike other wide memory, it does not keep a promoting call
/// wide. Inputs and weights are decided last.
class Planner {
 public:
  Planner(const Program& program, const Analysis& analysis, const Request& request,
          Blocklist& blocklist)
      : program_(program), analysis_(analysis), request_(request), blocklist_(blocklist) {}

  Plan run() {
    // A wide call may write to memory that earlier calls have read as narrow. Then the memory has
    // to be wide after all, and the walk starts again.
    do {
      hasWidened_ = false;
      narrow_.clear();
      moderate_.clear();
      visit(program_.graph());
    } while (hasWidened_);
    placeInputs();
    forEachGraph(program_.graph(), [&](const Graph& graph) {
      forEachValue(graph, [&](const Value& value) { plan_.isNarrow[value] = isNarrow(value); });
      for (const Node& call : graph.nodes()) {
        if (blocklist_.roleOf(call) == Role::View)
          plan_.computesNarrow[call] = isNarrow(*analysis_.effects(call).aliases.front().operand);
      }
    });
    if (request_.convertsInterface) placeResults();
    return std::move(plan_);
  }

 private:
  using AliasSets = std::unordered_set<Analysis::AliasSet>;

  /// The kinds of float32 operand that a call has.
  struct Operands {
    bool hasNarrow = false;
    bool hasWide = false;
    bool hasStored = false;
    bool hasParameter = false;
    /// The obstacle of a stored operand that has to stay wide, if there is one.
    Obstacle ofStored = {};
  };

  bool isIn(const AliasSets& sets, const Value& value) const {
    return sets.contains(analysis_.aliasSetOf(value));
  }
  bool isNarrow(const Value& value) const { return isIn(narrow_, value) && !blocklist_.of(value); }

  void visit(const Graph& graph) {
    for (const Node& call : graph.nodes()) {
      if (const std::optional<HigherOrderCall> outer = HigherOrderCall::of(call)) {
        for (const Graph* body : outer->bodies) visit(*body);
      }
      const Role role = blocklist_.roleOf(call);
      if (role != Role::View && role != Role::Neutral) decide(call, role);
    }
  }

  void decide(const Node& call, Role role) {
    const Operands operands = operandsOf(call);
    const bool isLayer = role == Role::Product || role == Role::Lookup;
    if (isLayer && !request_.isForWeightsOnly) {
      blocklist_.keepWide(call, operands.ofStored);
      if (addsWide(call)) blocklist_.keepWide(call, {Reason::Large, "it adds what may be a mask"});
    }
    bool isChosen = !blocklist_.of(call) && !operands.ofStored && gains(call, role, operands);

    for (const Value* written : analysis_.effects(call).writes) {
      isChosen = isChosen && isNarrow(*written);
      if (isChosen) continue;
      blocklist_.keepWide(*written, {Reason::Written});
      hasWidened_ |= narrow_.erase(analysis_.aliasSetOf(*written)) > 0;
    }
    plan_.computesNarrow[call] = isChosen;
    const bool staysModerate = !isChosen && givesModerate(call, role, operands);
    for (const auto& result : call.results()) {
      if (isChosen && !request_.isForWeightsOnly && !blocklist_.of(*result))
        narrow_.insert(analysis_.aliasSetOf(*result));
      if (staysModerate && !analysis_.facts(*result).isWritten)
        moderate_.insert(analysis_.aliasSetOf(*result));
    }
  }

  /// Whether a call that may be narrow is worth making so.
  bool gains(const Node& call, Role role, const Operands& operands) const {
    // Widening a few rows beats widening the table, and gives the same numbers.
    if (request_.isForWeightsOnly) return role == Role::Lookup && operands.hasStored;
    if (role == Role::Promoting)
      return !operands.hasWide && (operands.hasNarrow || operands.hasParameter);
    return !call.results().empty() && isFloat32(*call.results().front());
  }

  Operands operandsOf(const Node& call) const {
    Operands operands{.hasWide = takesUnboundedNumbers(call)};
    forEachFloat(call, [&](std::string_view name, const Value& operand) {
      if (staysWideInNarrowCall(call, name)) return;
      const Value* stored = blocklist_.storedBehind(operand);
      if (stored != nullptr && blocklist_.of(operand)) operands.ofStored = blocklist_.of(operand);
      operands.hasStored |= stored != nullptr;
      operands.hasParameter |= stored != nullptr && stored->is(InputKind::Parameter);
      operands.hasNarrow |= isNarrow(operand);
      operands.hasWide |= needsWidth(operand);
    });
    return operands;
  }

  /// Whether `value` is wide, and not known to fit into the narrow dtype on every input.
  bool needsWidth(const Value& value) const {
    if (blocklist_.storedBehind(value) != nullptr) return static_cast<bool>(blocklist_.of(value));
    return !isNarrow(value) && !isIn(moderate_, value);
  }

  /// Whether a product adds a bias or a mask that needs float32. Any addend may be a mask.
  bool addsWide(const Node& call) const {
    return std::ranges::any_of(call.arguments(), [&](const NamedArgument& named) {
      const Value* value = named.argument.value();
      return isAddend(call, named.name) && value != nullptr && isFloat32(*value) &&
             needsWidth(*value);
    });
  }

  /// Whether the results of a wide call stay small, whatever the program's inputs are.
  bool givesModerate(const Node& call, Role role, const Operands& operands) const {
    if (isOneOf(atenName(call), {"sin", "cos"})) return true;
    const bool fills = isOneOf(atenName(call), {"zeros", "ones", "full", "scalar_tensor"});
    return (fills || role == Role::Promoting) && !operands.hasWide && !operands.hasNarrow &&
           !blocklist_.whyLiteralsDoNotFit(call);
  }

  /// Makes all inputs narrow that are not on the blocklist, except for weights that only wide calls
  /// read. Such a weight would need a cast on every call of the program.
  void placeInputs() {
    AliasSets readNarrow;
    AliasSets readWide;
    forEachNode(program_.graph(), [&](const Node& call) {
      const Role role = blocklist_.roleOf(call);
      if (role == Role::View || role == Role::Neutral) return;
      call.forEachOperand([&](const Value& operand) {
        (plan_.computesNarrow.get(call) ? readNarrow : readWide)
            .insert(analysis_.aliasSetOf(operand));
      });
    });
    for (const auto& input : program_.graph().inputs()) {
      if (!input->isStored() || request_.isForWeightsOnly || isIn(readNarrow, *input) ||
          !isIn(readWide, *input))
        narrow_.insert(analysis_.aliasSetOf(*input));
    }
    narrowLargestWeights();
  }

  /// Where wide calls read much of a model's weights, as in T5, the file would hardly shrink. So
  /// the largest of these are stored narrow after all, until at most `kMostShare` of the size is
  /// left.
  void narrowLargestWeights() {
    constexpr double kMostShare = 0.59;
    constexpr int64_t kLeastBytes = int64_t{512} << 10;
    PayloadCounter counter;
    std::multimap<int64_t, const Value*, std::greater<>> candidates;
    int64_t saved = 0;
    for (const auto& input : program_.graph().inputs()) {
      const int64_t bytes = input->isStored() ? counter.add(program_.storedFor(*input)) : 0;
      if (isNarrow(*input)) {
        saved += bytes / 2;
      } else if (!blocklist_.of(*input) && bytes >= kLeastBytes) {
        candidates.emplace(bytes, input.get());
      }
    }
    for (const auto& [bytes, weight] : candidates) {
      if (static_cast<double>(saved) >= (1 - kMostShare) * static_cast<double>(counter.total()))
        return;
      narrow_.insert(analysis_.aliasSetOf(*weight));
      saved += bytes / 2;
    }
  }

  /// Picks the wide results to cast for the caller. One that is a view of an input or of state is
  /// left alone, since a cast would end that alias.
  void placeResults() {
    for (size_t i = 0; i < program_.outputSpecs.size(); ++i) {
      const Value* result = program_.graph().outputs()[i].argument.value();
      if (program_.outputSpecs[i].kind != OutputKind::User || result == nullptr) continue;
      plan_.isCastForCaller[*result] = isFloat32(*result) && !isNarrow(*result) &&
                                       !blocklist_.overflows(*result) && !result->isPinned() &&
                                       !analysis_.facts(*result).hasInput;
    }
  }

  const Program& program_;
  const Analysis& analysis_;
  const Request& request_;
  Blocklist& blocklist_;
  Plan plan_;
  /// The memory that is narrow, unless it is on the blocklist. User inputs are added last, so that
  /// no call becomes narrow because of them: an input may be a mask.
  AliasSets narrow_;
  /// The memory that is wide, but safe to cast.
  AliasSets moderate_;
  bool hasWidened_ = false;
};

}  // namespace

Plan makePlan(const Program& program, const Analysis& analysis, const Request& request,
              Blocklist& blocklist) {
  return Planner(program, analysis, request, blocklist).run();
}

}  // namespace pt2opt::precision
