#include "assess/dataflow.h"

#include <algorithm>
#include <ranges>

#include "ir/ops/higher_order.h"
#include "ir/ops/training.h"
#include "ir/straight_line.h"
#include "measure/aliases.h"
#include "support/text.h"

namespace pt2opt {
namespace {

std::vector<Value*> writesOf(const Node& call) {
  std::vector<Value*> written;
  if (writesInPlace(call) && atenName(call) != "detach_" && !call.arguments().empty())
    written = valuesIn(call.arguments().front().argument);
  if (Value* out = call.passed("out").value()) written.push_back(out);
  if (has(call, Trait::UpdatesStatistics) && trainingSwitchOf(call)) {
    for (const std::string_view name : {"running_mean", "running_var"}) {
      if (Value* statistics = call.passed(name).value()) written.push_back(statistics);
    }
  }
  return written;
}

bool checksOnly(const Node& call) {
  return atenName(call).starts_with("_assert") || atenName(call).starts_with("sym_constrain");
}

bool drawsNumbers(const Node& call) {
  const std::string_view name = nameOutOfPlace(call);
  return name.starts_with("rand") || trainingSwitchOf(call) ||
         isOneOf(name, {"bernoulli", "normal", "uniform", "multinomial"});
}

}  // namespace

Dataflow::Dataflow(const Program& program) : program_(program), example_(program) {
  std::vector<Node*> all;
  forEachNode(program.graph(), [&](Node& call) {
    const std::optional<HigherOrderCall> flow = HigherOrderCall::of(call);
    if (!(flow && flow->isRegion()) && !checksOnly(call)) all.push_back(&call);
  });
  findViews(all);
  findNeeded(all);
  for (Node* call : calls_) {
    call->forEachOperand(
        [&](Value& operand) { notes_[originOf(operand)].readers.push_back(call); });
  }
  findConstants();
}

const Dataflow::Notes& Dataflow::notesOn(Value& value) const { return notes_.get(originOf(value)); }

Value& Dataflow::rootOf(Value& value) const {
  Value* root = notesOn(value).root;
  return root != nullptr ? *root : originOf(value);
}

void Dataflow::findViews(const std::vector<Node*>& calls) {
  for (const Node* call : calls) {
    for (size_t place = 0; place < call->results().size(); ++place) {
      Value* base = baseOf(*call, place, example_);
      if (base == nullptr) continue;
      Value& root = rootOf(*base);
      notes_[*call->results()[place]] = {.base = &originOf(*base), .root = &root};
    }
  }
}

void Dataflow::findNeeded(const std::vector<Node*>& calls) {
  forEachGraph(program_.graph(), [&](const Graph& graph) {
    const auto flow = graph.owner() != nullptr ? HigherOrderCall::of(*graph.owner()) : std::nullopt;
    if (!flow || !flow->isRegion())
      graph.exit().forEachOperand([&](Value& output) { need(output); });
  });
  for (Node* call : calls | std::views::reverse) {
    const auto isNeeded = [&](const auto& result) { return notes_.get(*result).isNeeded; };
    // A call without results is there for its effect.
    if (!staysForItsWrites(*call) && !call->results().empty() &&
        std::ranges::none_of(call->results(), isNeeded))
      continue;
    calls_.push_back(call);
    call->forEachOperand([&](Value& operand) { need(operand); });
  }
  std::ranges::reverse(calls_);

  std::map<std::string_view, Value*> inputs;
  for (const auto& input : program_.graph().inputs())
    inputs[input->isStored() ? input->spec()->fqn : input->name()] = input.get();
  for (size_t i = 0; i < program_.outputSpecs.size(); ++i) {
    const Value* output = program_.graph().outputs()[i].argument.value();
    const auto input = inputs.find(program_.outputSpecs[i].target);
    if (program_.outputSpecs[i].isMutation() && output != nullptr && input != inputs.end())
      notes_[*input->second].writer =
          output->producer() != nullptr ? output->producer() : &program_.graph().exit();
  }
}

void Dataflow::need(Value& value) {
  notes_[originOf(value)].isNeeded = true;
  notes_[rootOf(value)].isMemoryRead = true;
}

bool Dataflow::staysForItsWrites(const Node& call) {
  bool stays = false;
  for (Value* written : writesOf(call)) {
    const Value& root = rootOf(*written);
    if (root.producer() != nullptr && !notes_.get(root).isMemoryRead) continue;
    stays = true;
    for (Value* view = &originOf(*written); view != nullptr && writerOf(*view) == nullptr;
         view = notes_.get(*view).base)
      notes_[*view].writer = &call;
  }
  return stays;
}

void Dataflow::findConstants() {
  for (const auto& input : program_.graph().inputs())
    notes_[*input].isConstant = input->isStored() && writerOf(*input) == nullptr;
  for (const Node* call : calls_) {
    bool isKnown = !call->hasSubgraphs() && !drawsNumbers(*call) && !atenName(*call).empty();
    isKnown |= has(*call, Trait::Dequantizes);
    call->forEachOperand([&](Value& operand) { isKnown &= isConstant(operand); });
    for (const auto& result : call->results())
      notes_[*result].isConstant = isKnown && writerOf(rootOf(*result)) == nullptr;
  }
}

}  // namespace pt2opt
