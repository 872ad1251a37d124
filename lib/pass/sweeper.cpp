#include "pass/sweeper.h"

#include <algorithm>
#include <ranges>
#include <unordered_map>

#include "analysis/written_state.h"
#include "ir/mutation.h"
#include "ir/ops/higher_order.h"
#include "ir/ops/wrapped_call.h"
#include "ir/tensor/relayout.h"
#include "pass/subgraph_operands.h"
#include "target/linear_claims.h"

namespace pt2opt {

void Sweeper::sweep() {
  for (const Value* input : pending_.stored)
    touched_.insert(program_.storedFor(*input).tensor.storage);
  sweep(program_.graph());
  for (Remark& remark : remarks_ | std::views::reverse)
    rewriter_.report().log().add(std::move(remark));
  eraseStoredIf(program_, [&](const Value& input) { return isDiscarded(input); });
  sweepTokens();
  sweepTensors();
  trimStorages();
  if (!rewriter_.changed_) return;
  for (const LinearClaim& layer : findLinearClaims(program_.graph())) {
    if (layer.isWhole()) continue;
    for (Node* call : layer.calls) withdrawClaim(mutate(*call).metadata);
  }
}

bool Sweeper::isAbandoned(const Value& value) const {
  return !value.isUsed() &&
         (pending_.discardsAllUnused || !rewriter_.session_.wasUnused->get(value));
}

bool Sweeper::isDiscarded(const Value& value) const {
  return value.producer() != nullptr ? isDiscarded(*value.producer())
                                     : pending_.isDiscardedInput.get(value);
}

/// Whether the call is pure, and so is every call in its bodies that is not discarded.
bool Sweeper::isPure(const Node& node) {
  const auto allPure = [&](const Graph* body) {
    return std::ranges::all_of(
        body->nodes(), [&](const Node& inner) { return isDiscarded(inner) || isPure(inner); });
  };
  Analysis& analysis = rewriter_.analysis();
  return analysis.effects(node).isPure() && analysis.whyUntouchable(node) == Reason::None &&
         std::ranges::all_of(node.subgraphs(), allPure);
}

bool Sweeper::mayErase(const Node& node) {
  if (node.isUsed() || symbols_.isLastDefiner(node)) return false;
  if (isDiscarded(node)) return true;
  const bool isOrphan =
      std::ranges::any_of(node.results(), [&](const auto& result) { return isAbandoned(*result); });
  const auto isEmpty = [](const Graph* body) { return body->nodes().empty(); };
  const bool isEmptyShell = node.hasSubgraphs() && std::ranges::all_of(node.subgraphs(), isEmpty);
  return (isOrphan || isEmptyShell) && isPure(node);
}

/// Goes backwards, so that a chain of unused calls is erased in one sweep.
void Sweeper::sweep(Graph& graph) {
  for (auto next = graph.nodes().end(); next != graph.nodes().begin();) {
    Node& node = *std::prev(next);
    if (Value* token = tokenOf(node); token != nullptr && isDiscarded(node))
      mutate(*node.results().front()).replaceUsesWith(*token);
    const std::optional<HigherOrderCall> call = HigherOrderCall::of(node);
    if (call && !mayErase(node) && !rewriter_.protection().skips(node)) sweepBodies(node, *call);
    if (mayErase(node)) {
      erase(node);
    } else {
      --next;
    }
  }
}

void Sweeper::sweepBodies(Node& node, const HigherOrderCall& call) {
  if (call.isRegion()) eraseRegionResults(node, *call.bodies.front());
  for (Graph* body : call.bodies) sweep(*body);
  std::vector<size_t> unused;
  for (size_t i = call.firstShared; i < call.operands.size(); ++i) {
    const auto isUsed = [&](const Graph* body) { return body->inputs()[i]->isUsed(); };
    const auto isOrphan = [&](const Graph* body) { return isAbandoned(*body->inputs()[i]); };
    // A discarded call must not live on as an operand that no body ever read.
    const Value* operand = call.operands[i]->value();
    const bool isDoomed = operand != nullptr && isDiscarded(*operand);
    if (std::ranges::none_of(call.bodies, isUsed) &&
        (isDoomed || std::ranges::any_of(call.bodies, isOrphan))) {
      unused.push_back(i);
    }
  }
  if (unused.empty()) return;
  eraseOperands(node, unused);
  rewriter_.changed_ = true;
}

void Sweeper::eraseRegionResults(Node& region, Graph& body) {
  if (region.results().size() != body.outputs().size()) return;
  for (size_t i = region.results().size(); i-- > 0;) {
    Value& result = *region.results()[i];
    const Value* output = body.outputs()[i].argument.value();
    const bool isDoomed = output != nullptr && isDiscarded(*output);
    if (result.isUsed() || (!isDoomed && !isAbandoned(result))) continue;
    // PyTorch cannot load a region without results.
    if (region.results().size() > 1) {
      mutate(region).eraseResult(i);
      mutate(body.exit()).editArguments([&](std::vector<NamedArgument>& outputs) {
        outputs.erase(outputs.begin() + static_cast<ptrdiff_t>(i));
      });
      rewriter_.changed_ = true;
    } else if (Value* free = valueThatStays(body); free != nullptr && free != output) {
      mutate(result).type = free->type();
      mutate(body.exit()).editArguments([&](std::vector<NamedArgument>& outputs) {
        outputs[i].argument = Argument::of(*free);
      });
      rewriter_.changed_ = true;
    }
  }
}

/// A tensor that `body` can return without keeping a call alive, since a call with effects makes or
/// reads it anyway. Null if there is none.
Value* Sweeper::valueThatStays(const Graph& body) {
  for (const Node& node : body.nodes()) {
    if (isDiscarded(node) || node.hasSubgraphs() || isPure(node)) continue;
    for (Value* value : {node.result(), node.self()}) {
      if (value != nullptr && value->tensorType() != nullptr && !value->is(InputKind::Inline))
        return value;
    }
  }
  return nullptr;
}

void Sweeper::erase(Node& node) {
  const auto report = [&](const Node& gone) {
    if (!isDiscarded(gone)) rewriter_.edits().discard(gone, "removed", nullptr, "unused");
    rewriter_.report().log().forget(gone);
    remarks_.push_back(std::move(pending_.discarded.extract(gone.id()).mapped()));
  };
  // A call that the pass made and then had no use for was never part of the program.
  if (node.id() < pending_.firstCreated || isDiscarded(node)) {
    report(node);
    for (const auto& result : node.results())
      rewriter_.session_.retiredNames.push_back(result->name());
    for (const Graph* body : node.subgraphs()) forEachNode(*body, report);
    rewriter_.changed_ = true;
  }
  symbols_.remove(node);
  mutate(node.graph()).erase(node);
}

/// Removes the tokens that go straight from the inputs to the outputs, on which `module()` fails.
void Sweeper::sweepTokens() {
  Graph& graph = program_.graph();
  for (size_t i = graph.outputs().size(); rewriter_.changed_ && i-- > 0;) {
    const Value* token = graph.outputs()[i].argument.value();
    if (program_.outputSpecs[i].kind != OutputKind::Token || token == nullptr ||
        !token->is(InputKind::Token) || !token->hasOneUse()) {
      continue;
    }
    rewriter_.signature().eraseOutput(i);
    mutate(graph).eraseInputsIf([&](const Value& input) { return &input == token; });
  }
}

void Sweeper::sweepTensors() {
  const auto isUnused = [](const auto& input) { return input->isStored() && !input->isUsed(); };
  if (!pending_.discardsAllUnused && std::ranges::none_of(program_.graph().inputs(), isUnused))
    return;
  const WrittenState written(program_, rewriter_.analysis());
  const auto namesState = [&](const Tensor& tensor) {
    return written.sharesStorageWith(tensor) ||
           (pending_.discardsAllUnused && written.mayHaveSharedWith(tensor));
  };
  const auto isFree = [&](const Value& input) {
    return input.isStored() && !input.isUsed() &&
           rewriter_.protection().of(program_, input) == Reason::None &&
           !rewriter_.analysis().isTarget(input) && !namesState(program_.storedFor(input).tensor);
  };
  std::unordered_set<StoragePtr> orphaned;
  for (const auto& input : program_.graph().inputs()) {
    if (isAbandoned(*input) && isFree(*input))
      orphaned.insert(program_.storedFor(*input).tensor.storage);
  }
  orphaned.erase(nullptr);
  // Tied weights go together: the graph reads them through one name, and the other name must not
  // keep the bytes in the file.
  eraseStoredIf(program_, [&](const Value& input) {
    if (!isFree(input) ||
        (!isAbandoned(input) && !orphaned.contains(program_.storedFor(input).tensor.storage))) {
      return false;
    }
    rewriter_.report().changed(input, "removed", "unused");
    rewriter_.changed_ = true;
    return true;
  });
  touched_.merge(orphaned);
  if (!pending_.discardsAllUnused || rewriter_.protection().freeze != Freeze::All ||
      !rewriter_.protection().skip.empty()) {
    return;
  }

  // The state may also hold tensors that no input stands for.
  std::unordered_set<std::string_view> taken;
  for (const auto& input : program_.graph().inputs()) taken.insert(input->spec()->fqn);
  const auto isStray = [&](const auto& entry) {
    return !taken.contains(entry.first) && entry.second.form == Stored::Form::Tensor &&
           !namesState(entry.second.tensor);
  };
  rewriter_.changed_ |= std::erase_if(program_.state, isStray) > 0;
}

/// Cuts the touched storages down to the parts that their tensors still read.
void Sweeper::trimStorages() {
  touched_.erase(nullptr);
  if (touched_.empty()) return;
  for (const auto& input : program_.graph().inputs()) {
    if (!input->isStored() || !touched_.contains(program_.storedFor(*input).tensor.storage))
      continue;
    if (rewriter_.analysis().facts(*input).isStorageSeen || rewriter_.protection().skips(*input)) {
      touched_.erase(program_.storedFor(*input).tensor.storage);
    }
  }
  std::unordered_map<StoragePtr, std::vector<Tensor*>> sharers;
  for (auto& [fqn, stored] : program_.state) {
    if (touched_.contains(stored.tensor.storage))
      sharers[stored.tensor.storage].push_back(&stored.tensor);
  }
  bool trimmed = false;
  for (auto& [storage, tensors] : sharers) trimmed |= trimStorage(std::move(tensors));
  if (!trimmed) return;
  for (const auto& input : program_.graph().inputs()) {
    auto* type = std::get_if<TensorType>(&mutate(*input).type);
    if (type != nullptr && input->isStored() && !program_.storedFor(*input).pickled)
      type->offset = {program_.storedFor(*input).tensor.geometry.offset, nullptr};
  }
}

}  // namespace pt2opt
