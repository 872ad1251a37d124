#include "pass/rewriter.h"

#include <algorithm>

#include "ir/correspondence.h"
#include "ir/higher_order.h"
#include "pass/parameters.h"
#include "pass/sweeper.h"

namespace pt2opt {
namespace {

void visitCalls(Graph& graph, const Analysis& analysis, FunctionRef<void(Node&)> visit) {
  for (Node& node : graph.nodes()) {
    if (analysis.whyUntouchable(node) == Reason::None) visit(node);
    if (const std::optional<HigherOrderCall> call = HigherOrderCall::of(node)) {
      for (Graph* body : call->bodies) visitCalls(*body, analysis, visit);
    }
  }
}

}  // namespace

Rewriter::Rewriter(Session& session, std::string passName)
    : session_(session), passName_(std::move(passName)) {
  if (!session.wasUnused) noteWhatIsUnused();
}

void Rewriter::noteWhatIsUnused() {
  IdMap<Value, bool>& wasUnused = session_.wasUnused.emplace();
  forEachGraph(program().graph(), [&](const Graph& graph) {
    forEachValue(graph, [&](const Value& value) { wasUnused[value] = !value.isUsed(); });
  });
}

Backend& Rewriter::backend() {
  return session_.settings.backend != nullptr ? *session_.settings.backend : libTorch();
}

Analysis& Rewriter::analysis() {
  if (!session_.analysis)
    session_.analysis = std::make_unique<Analysis>(program(), backend(), protection());
  return *session_.analysis;
}

NameSupply& Rewriter::names() {
  if (names_) return *names_;
  names_.emplace(program());
  for (const std::string& name : session_.retiredNames) names_->reserve(name);
  return *names_;
}

void Rewriter::forEachCall(FunctionRef<void(Node&)> visit) {
  visitCalls(program().graph(), analysis(), visit);
}

Value& Rewriter::store(const InputSpec& like, std::string_view stem, Tensor tensor,
                       const Sources& sources, std::string inputName) {
  return add({.kind = like.kind, .fqn = names().fqn(stem), .persistent = like.persistent},
             std::move(inputName), std::move(tensor), sources);
}

Value& Rewriter::storeAs(const InputSpec& like, const std::string& fqn, Tensor tensor,
                         const Sources& sources) {
  return add({.kind = like.kind, .fqn = fqn, .persistent = like.persistent}, {}, std::move(tensor),
             sources);
}

Value& Rewriter::add(InputSpec spec, std::string inputName, Tensor tensor, const Sources& sources) {
  changed_ = true;
  inputName =
      inputName.empty() ? names().inputName(spec.kind, spec.fqn) : names().valueName(inputName);
  Value& input = program().addStored(std::move(inputName), std::move(spec), std::move(tensor));
  session_.sources[input.spec->fqn] = sources;
  constexpr size_t kMostCopied = 1'000'000;
  std::vector<std::string>& own = program().storedFor(input).sources.emplace();
  if (sources && !sources->empty())
    own.assign(sources->begin(),
               session_.copiedSources < kMostCopied ? sources->end() : sources->begin() + 1);
  session_.copiedSources += own.size();
  added_.push_back(&input);
  return input;
}

Value& Rewriter::reach(Graph& graph, Value& input) {
  if (graph.owner() == nullptr || input.is(InputKind::Inline)) return input;
  Value*& inside = reached_[{&graph, &input}];
  if (inside == nullptr) inside = &passInto(graph, input);
  changed_ = true;
  return *inside;
}

void Rewriter::discard(const Node& node, std::string_view action, Sources sources,
                       std::string detail) {
  // A check leaves nothing behind when it is folded.
  if (sources && !analysis().effects(node).isCheck) session_.builtIn.push_back(sources);
  discarded_[node.id()] = {passName_,           node.name(),  node.op(),
                           std::string(action), Reason::None, std::move(sources),
                           std::move(detail),   std::nullopt, node.metadata.sourceLine()};
}

void Rewriter::discard(const Value& input, std::string_view action, std::string detail) {
  isDiscardedInput_[input] = true;
  remark(input, action, Reason::None, std::move(detail));
}

void Rewriter::assume(const Value& input) {
  const Stored& stored = program().storedFor(input);
  if (stored.sources) {
    session_.builtIn.push_back(sourcesOf(input));
  } else {
    session_.assumed.try_emplace(input.spec->fqn, stored.tensor);
  }
}

void Rewriter::remark(const Node& node, std::string_view action, std::string detail) {
  changed_ = true;
  log().add({passName_, node.name(), node.op(), std::string(action), Reason::None, nullptr,
             std::move(detail), std::nullopt, node.metadata.sourceLine()});
}

void Rewriter::remark(const Value& input, std::string_view action, Reason reason,
                      std::string detail) {
  changed_ |= reason == Reason::None;
  log().add({passName_, input.name, "", std::string(action), reason, sourcesOf(input),
             std::move(detail), remedyFor(reason)});
}

void Rewriter::remarkKept(const Node& node, Reason reason, std::string detail) {
  log().addKept(node, {passName_, node.name(), node.op(), "kept", reason, nullptr,
                       std::move(detail), remedyFor(reason), node.metadata.sourceLine()});
}

std::optional<std::string> Rewriter::remedyFor(Reason reason) const {
  const auto found = remedies_.find(reason);
  return found != remedies_.end() ? std::optional(found->second) : std::nullopt;
}

Sources Rewriter::sourcesOf(const Value& input) {
  const std::string& fqn = input.spec->fqn;
  const std::optional<std::vector<std::string>>& made = program().storedFor(input).sources;
  if (made && session_.sources.contains(fqn)) return session_.sources.at(fqn);
  return std::make_shared<std::vector<std::string>>(made.value_or(std::vector{fqn}));
}

void Rewriter::finish() {
  const bool hasCreated = program().graph().ids().nodes != firstCreated_;
  if (!changed_ && !hasCreated && discarded_.empty() && !discardsAllUnused_) return;
  if (!retyped_.empty()) renewTypes();
  Sweeper(*this).sweep();
  if (hasCreated || !didFit_.empty()) verifyCalls();
  if (!added_.empty()) program().sortInputs();
}

void Rewriter::endPhase() {
  finish();
  session_.analysis.reset();
  noteWhatIsUnused();
  discarded_.clear();
  reached_.clear();
  added_.clear();
  didFit_.clear();
  retyped_.clear();
  firstCreated_ = program().graph().ids().nodes;
  discardsAllUnused_ = false;
}

void Rewriter::updateNotes() {
  noteFateOfWeights(session_);
  session_.interfaces.noteChanges(program());
}

Correspondence& Rewriter::beginEdit() {
  updateNotes();
  listener().beforeEdit(program(), changed_);
  changed_ = true;
  return *(edit_ = std::make_shared<Correspondence>());
}

Sources unite(const std::vector<Sources>& several) {
  const auto sizeOf = [](const Sources& sources) { return sources ? sources->size() : 0; };
  if (several.empty()) return nullptr;
  const Sources& largest = *std::ranges::max_element(several, {}, sizeOf);
  if (sizeOf(largest) >= kMostSources) return largest;
  std::vector<std::string> all;
  for (const Sources& sources : several) {
    if (!sources || sources == largest) continue;
    std::ranges::copy_if(*sources, std::back_inserter(all), [&](const std::string& fqn) {
      return !std::ranges::binary_search(*largest, fqn);
    });
  }
  if (all.empty()) return largest;
  all.insert(all.end(), largest->begin(), largest->end());
  std::ranges::sort(all);
  all.erase(std::ranges::unique(all).begin(), all.end());
  return std::make_shared<std::vector<std::string>>(std::move(all));
}

}  // namespace pt2opt
