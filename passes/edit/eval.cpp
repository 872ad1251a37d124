// Before and after:
//
//   n = aten.add_(b_num_batches_tracked, 1)
//   a = aten.batch_norm(x, w, b, mean, var, True, ...)  =>  a = aten.batch_norm(..., False, ...)
//   y = aten.dropout(a, 0.5, True)                          y = aten.dropout(a, 0.5, False)

#include <fmt/format.h>

#include "ir/ops/training.h"
#include "ir/straight_line.h"
#include "pass/builder.h"
#include "passes/passes.h"
#include "support/text.h"

namespace pt2opt::passes {
namespace {

/// Whether the value is the counter that a batch norm raises in training.
bool countsBatches(Value* value) {
  return value != nullptr && originOf(*value).isStored() &&
         originOf(*value).spec()->fqn.ends_with("num_batches_tracked");
}

class EvalMode {
 public:
  explicit EvalMode(Rewriter& rewriter) : rewriter_(rewriter) {}

  void run() {
    std::vector<Node*> calls = callsInTrainingMode(rewriter_.program());
    std::erase_if(calls, [&](const Node* call) { return isKept(*call); });
    if (!calls.empty()) {
      rewriter_.beginEdit().hasOtherWeights = true;
      stopCounting();
      for (Node* call : calls) switchOff(*call);
      dropIdleMutations();
      rewriter_.endPhase();
    }
    rewriter_.report().inform(calls.empty() ? "no call is in training mode"
                                            : counted(calls.size(), "call") + " now in eval mode");
    warnOfRandomCalls();
  }

 private:
  bool isKept(const Node& call) {
    Reason reason = rewriter_.protection().skips(call) ? Reason::Skipped : Reason::None;
    if (isReplaced(call) && call.results().front()->isPinned()) reason = Reason::Preserved;
    if (reason != Reason::None) rewriter_.report().kept(call, reason);
    return reason != Reason::None;
  }

  /// Core ATen has other operators for training, where the training IR has an argument.
  static bool isReplaced(const Node& call) {
    return !call.results().empty() &&
           (atenName(call) == "native_dropout" || atenName(call).starts_with("_batch_norm_with") ||
            atenName(call).starts_with("_native_batch_norm_legit"));
  }

  void switchOff(Node& call) {
    if (isReplaced(call)) return atenName(call) == "native_dropout" ? copy(call) : normalize(call);
    const TrainingSwitch change = trainingSwitchOf(call).value_or(TrainingSwitch());
    edits_.setArgument(call, change.parameter, {change.inEvalMode});
    rewriter_.report().changed(call, "switched", "to eval mode");
    // A dropout now returns its operand with that operand's strides, and a norm empty statistics.
    const Derivation derivation = rewriter_.analysis().deriver().derive(call);
    if (derivation.types.size() != call.results().size()) return;
    for (size_t i = 0; i < call.results().size(); ++i)
      rewriter_.retype(*call.results()[i], derivation.types[i]);
  }

  void copy(Node& dropout) {
    const Builder b(rewriter_, dropout);
    edits_.forward(*dropout.results().front(), b.copy(*dropout.self()));
    if (Value& mask = *dropout.results().back(); mask.isUsed())
      edits_.forward(mask,
                     b.call("aten.full_like", {*dropout.self(), true}, {{"dtype", DType::Bool}}));
    edits_.discard(dropout, "switched", nullptr, "to eval mode");
  }

  void normalize(Node& norm) {
    CallSpec spec{"aten._native_batch_norm_legit_no_training"};
    for (const char* name :
         {"input", "weight", "bias", "running_mean", "running_var", "momentum", "eps"})
      spec.arguments.push_back(norm.argument(name) != nullptr ? *norm.argument(name) : Argument());
    const auto& results = norm.results();
    edits_.forward(*results.front(), *rewriter_.create(norm, std::move(spec)).results().front());
    if (atenName(norm).ends_with("_functional") && results.size() > 2) {
      keepState(*results[results.size() - 2], *norm.passed("running_mean").value());
      keepState(*results.back(), *norm.passed("running_var").value());
    }
    edits_.discard(norm, "switched", nullptr, "to eval mode");
  }

  void stopCounting() {
    forEachNode(rewriter_.program().graph(), [&](Node& call) {
      if (nameOutOfPlace(call) != "add" || !countsBatches(call.self()) ||
          call.result() == nullptr || rewriter_.protection().skips(call))
        return;
      keepState(*call.result(), *call.self());
      edits_.discard(call, "removed", nullptr, "eval mode counts no batches");
    });
  }

  void keepState(Value& updated, Value& state) {
    if (!updated.isPinned()) edits_.forward(updated, state);
  }

  /// Erases the outputs that now give a buffer the value that it has.
  void dropIdleMutations() {
    const Program& program = rewriter_.program();
    for (size_t i = program.outputSpecs.size(); i-- > 0;) {
      const Value* output = program.graph().outputs()[i].argument.value();
      if (program.outputSpecs[i].isMutation() && output != nullptr && output->isStored() &&
          output->spec()->fqn == program.outputSpecs[i].target)
        rewriter_.signature().eraseOutput(i);
    }
  }

  /// A model may draw its own masks in training, as stochastic depth does.
  void warnOfRandomCalls() {
    std::vector<std::string> names;
    forEachNode(rewriter_.program().graph(), [&](const Node& call) {
      if (rewriter_.analysis().effects(call).isRandom) names.push_back(call.name());
    });
    if (names.empty()) return;
    rewriter_.report().warn(fmt::format(
        "the program still draws random numbers, in {}; if that is only for training, export the "
        "model after model.eval()",
        listSome(names)));
  }

  Rewriter& rewriter_;
  Edits edits_ = rewriter_.edits();
};

}  // namespace

Pass eval() {
  return {"eval",
          "Put dropout and batch norm into eval mode",
          "For a model that was exported without `model.eval()`. Dropout does nothing afterwards, "
          "also inside attention and recurrent layers. Batch and instance norms use their running "
          "statistics, and no longer change them. It cannot undo a branch that the model took on "
          "`self.training`, and warns if random calls are left.",
          {},
          [](Rewriter& rewriter, const Options& /*options*/) { EvalMode(rewriter).run(); }};
}

}  // namespace pt2opt::passes
