#include "calibrate/stages.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "ir/ops/higher_order.h"

namespace pt2opt {
namespace {

class StageBuilder {
 public:
  StageBuilder(const Program& program, const Analysis& analysis, Stages& stages)
      : program_(program), analysis_(analysis), stages_(stages) {
    flatten(program.graph());
    for (const Node* call : calls_) {
      call->forEachOperand([&](const Value& operand) {
        if (isWritten(operand)) touchers_[analysis.aliasSetOf(operand)].push_back(call);
      });
    }
    forEachWriteBack([&](size_t /*output*/, const Value& state, const Value* source) {
      if (source != nullptr && source->producer() != nullptr)
        touchers_[analysis.aliasSetOf(state)].push_back(source->producer());
    });
  }

  /// Returns false if the state does not allow these cuts.
  bool cut(const std::vector<std::vector<Layer>>& groups) {
    groupOf_ = {};
    for (size_t group = 0; group < groups.size(); ++group) {
      const std::vector<Layer>& layers = groups[group];
      const auto isStep = [&](const Layer& layer) { return isStep_.get(layer.call()); };
      // Their products are all taken at once, so they have to see the same elements.
      if (!std::ranges::all_of(layers, isStep) ||
          (layers.size() > 1 && isWritten(*layers.front().input())))
        continue;
      for (const Layer& layer : layers) groupOf_[layer.call()] = group;
    }
    stages_.all.assign(1, {});
    std::map<size_t, size_t> stageOfGroup;
    for (const Node* call : calls_) {
      if (const std::optional<size_t> group = groupOf_.get(*call)) {
        const auto [entry, isFirst] = stageOfGroup.try_emplace(*group, stages_.all.size());
        if (isFirst) stages_.all.push_back({.group = *group});
        stages_.all[entry->second].layers.push_back(Layer::of(*call).value());
      }
      stageOf_[*call] = stages_.all.size() - 1;
    }
    return hoistSpreadState();
  }

  void fill() {
    for (const Node* call : calls_) {
      stages_.all[stageOf_.get(*call)].steps.push_back({call});
      stages_.places[*call] = stageOf_.get(*call);
    }
    forEachWriteBack([&](size_t output, const Value& state, const Value* /*source*/) {
      const std::vector<const Node*>& calls = touchers_[analysis_.aliasSetOf(state)];
      stages_.all[calls.empty() ? 0 : stageOf_.get(*calls.front())].steps.push_back(
          {&program_.graph().exit(), output});
    });
    for (size_t stage = 0; stage < stages_.all.size(); ++stage) {
      for (const Layer& layer : stages_.all[stage].layers) stages_.places[layer.call()] = stage;
    }
    findLastSteps();
  }

 private:
  bool isWritten(const Value& value) const {
    return analysis_.facts(value).isWritten || analysis_.isTarget(value);
  }

  const Value* outputAt(size_t index) const {
    const Value* value = program_.graph().outputs()[index].argument.value();
    return value != nullptr ? &stages_.canonical(*value) : nullptr;
  }

  void forEachWriteBack(FunctionRef<void(size_t, const Value&, const Value*)> visit) const {
    std::map<std::string_view, const Value*> stored;
    for (const auto& input : program_.graph().inputs()) {
      if (input->isStored()) stored[input->spec()->fqn] = input.get();
    }
    for (size_t i = 0; i < program_.outputSpecs.size(); ++i) {
      const OutputSpec& spec = program_.outputSpecs[i];
      if (spec.isMutation() && spec.targetsStored() && stored.contains(spec.target))
        visit(i, *stored.at(spec.target), outputAt(i));
    }
  }

  void flatten(const Graph& graph) {
    const auto isBound = [&](const auto& value) { return analysis_.boundTo(*value) != nullptr; };
    const auto bind = [&](const auto& value) {
      const Value& outer = stages_.canonical(*analysis_.boundTo(*value));
      stages_.sameAs[*value] = &outer;
    };
    for (const Node& call : graph.nodes()) {
      const std::optional<HigherOrderCall> region = HigherOrderCall::of(call);
      const Graph* body = region && region->kind == HigherOrderCall::Kind::GradMode
                              ? region->bodies.front()
                              : nullptr;
      if (body != nullptr && std::ranges::all_of(body->inputs(), isBound) &&
          std::ranges::all_of(call.results(), isBound)) {
        std::ranges::for_each(body->inputs(), bind);
        flatten(*body);
        std::ranges::for_each(call.results(), bind);
      } else {
        calls_.push_back(&call);
        isStep_[call] = true;
      }
    }
  }

  bool hoistSpreadState() {
    std::vector<const Node*> pending;
    std::map<Analysis::AliasSet, bool> isHoisted;
    const auto hoistTouchers = [&](const Value& value) {
      const Analysis::AliasSet set = analysis_.aliasSetOf(value);
      if (isWritten(value) && !std::exchange(isHoisted[set], true))
        std::ranges::copy(touchers_[set], std::back_inserter(pending));
    };
    const auto stageOf = [&](const Node* call) { return stageOf_.get(*call); };
    // A hoisted call may be the one that gives another tensor of the state its new value.
    for (bool hasMoved = true; std::exchange(hasMoved, false);) {
      for (const auto& input : program_.graph().inputs()) {
        if (!input->isStored() || !isWritten(*input)) continue;
        const std::vector<const Node*>& calls = touchers_[analysis_.aliasSetOf(*input)];
        if (std::ranges::adjacent_find(calls, std::not_equal_to(), stageOf) != calls.end())
          hoistTouchers(*input);
      }
      while (!pending.empty()) {
        const Node& call = *pending.back();
        pending.pop_back();
        const size_t stage = std::exchange(stageOf_[call], 0);
        if (stage == 0) continue;
        if (groupOf_.get(call)) return false;
        hasMoved = true;
        call.forEachOperand([&](const Value& operand) {
          hoistTouchers(operand);
          if (const Node* producer = stages_.canonical(operand).producer())
            pending.push_back(producer);
        });
      }
    }
    return true;
  }

  void findLastSteps() {
    IdMap<Value, bool> isReadLater;
    for (size_t i = 0; i < program_.outputSpecs.size(); ++i) {
      if (program_.outputSpecs[i].reachesCaller() && outputAt(i) != nullptr)
        isReadLater[*outputAt(i)] = true;
    }
    for (Stages::Stage& stage : stages_.all | std::views::reverse) {
      for (Stages::Step& step : stage.steps | std::views::reverse) {
        const auto note = [&](const Value& value) {
          if (!std::exchange(isReadLater[stages_.canonical(value)], true))
            step.dying.push_back(&stages_.canonical(value));
        };
        if (!isExit(*step.call)) {
          step.call->forEachOperand(note);
          for (const auto& result : step.call->results()) note(*result);
        } else if (const Value* source = outputAt(step.output)) {
          note(*source);
        }
      }
    }
  }

  const Program& program_;
  const Analysis& analysis_;
  Stages& stages_;
  std::vector<const Node*> calls_;
  IdMap<Node, bool> isStep_;
  IdMap<Node, std::optional<size_t>> groupOf_;
  IdMap<Node, size_t> stageOf_;
  /// The calls that read or write each set of written values.
  std::map<Analysis::AliasSet, std::vector<const Node*>> touchers_;
};

}  // namespace

Stages::Stages(const Program& program, const Analysis& analysis,
               const std::vector<std::vector<Layer>>& groups) {
  StageBuilder builder(program, analysis, *this);
  if (!builder.cut(groups)) builder.cut({});
  builder.fill();
}

size_t Stages::stageOf(const Node& call) const {
  const Node* step = &call;
  while (!places.get(*step)) step = step->graph().owner();
  return *places.get(*step);
}

}  // namespace pt2opt
