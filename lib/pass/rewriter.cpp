#include "pass/rewriter.h"

#include "infer/arguments.h"
#include "infer/propagation.h"
#include "ir/mutation.h"
#include "ir/ops/higher_order.h"
#include "pass/builder.h"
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

Rewriter::Rewriter(Session& session, std::string pass)
    : session_(session), report_(session, std::move(pass)) {
  beginPhase();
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

RunSettings Rewriter::settingsForCopies() {
  return {.protection = protection(),
          .scratchFolder = session_.settings.scratchFolder,
          .backend = &backend()};
}

void Rewriter::forEachCall(FunctionRef<void(Node&)> visit) {
  visitCalls(program().graph(), analysis(), visit);
}

Value& Rewriter::store(const InputSpec& like, std::string_view stem, Tensor tensor,
                       const Sources& sources, const std::string& inputName) {
  return storeAs(like, names().fqn(stem), std::move(tensor), sources, inputName);
}

Value& Rewriter::storeAs(const InputSpec& like, const std::string& fqn, Tensor tensor,
                         const Sources& sources, const std::string& inputName) {
  Value& input = addStored(
      edits().program(),
      inputName.empty() ? names().inputName(like.kind, fqn) : names().valueName(inputName),
      {.kind = like.kind, .fqn = fqn, .persistent = like.persistent}, std::move(tensor));
  session_.sources[fqn] = sources;
  constexpr size_t kMostCopied = 1'000'000;
  std::vector<std::string>& own = session_.program.storedFor(input).sources.emplace();
  if (sources && !sources->empty())
    own.assign(sources->begin(),
               session_.copiedSources < kMostCopied ? sources->end() : sources->begin() + 1);
  session_.copiedSources += own.size();
  pending_.stored.push_back(&input);
  if (session_.analysis) session_.analysis->addStored(input);
  return input;
}

Node& Rewriter::create(const Node& next, CallSpec call) {
  return Builder(*this, next).create(std::move(call));
}

void Rewriter::retype(Value& input, Type type) {
  edits().type(input) = std::move(type);
  pending_.retyped.push_back(&input);
  if (input.is(InputKind::User)) signature().inputsChanged();
}

Correspondence& Rewriter::beginEdit() {
  session_.updateNotes();
  if (std::exchange(changed_, true) || session_.log.changedAfterSteps) session_.endStep();
  return correspondence_.emplace();
}

WeightNotes Rewriter::notes() {
  session_.updateNotes();
  return WeightNotes::of(program());
}

void Rewriter::beginPhase() {
  pending_ = {.firstCreated = program().graph().ids().nodes};
  if (session_.wasUnused) return;
  IdMap<Value, bool>& wasUnused = session_.wasUnused.emplace();
  forEachGraph(program().graph(), [&](const Graph& graph) {
    forEachValue(graph, [&](const Value& value) { wasUnused[value] = !value.isUsed(); });
  });
}

void Rewriter::endPhase() {
  finish();
  session_.analysis.reset();
  session_.wasUnused.reset();
  beginPhase();
}

void Rewriter::finish() {
  const bool hasCreated = program().graph().ids().nodes != pending_.firstCreated;
  if (!changed_ && !hasCreated && pending_.discarded.empty() && !pending_.discardsAllUnused) return;
  if (!pending_.retyped.empty()) {
    TypePropagation propagation(session_.program, [&]() -> Backend& { return backend(); });
    for (const Value* input : pending_.retyped) propagation.markChanged(*input);
    propagation.run();
  }
  Sweeper(*this).sweep();
  if (hasCreated || !pending_.didFit.empty()) verifyCalls();
  if (!pending_.stored.empty()) sortInputs(session_.program);
}

/// Holds the new and the edited calls that have stayed against their schemas.
void Rewriter::verifyCalls() {
  forEachNode(program().graph(), [&](const Node& call) {
    const auto edited = pending_.didFit.find(call.id());
    if (call.id() < pending_.firstCreated && (edited == pending_.didFit.end() || !edited->second))
      return;
    changed_ = true;
    const OperatorSchema* schema = backend().schema(call.op());
    if (const auto fault = schema != nullptr ? faultIn(call, *schema) : std::nullopt)
      throw wrongCall(*fault);
  });
}

}  // namespace pt2opt
