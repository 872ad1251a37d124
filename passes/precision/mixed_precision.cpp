// Before and after:
//
//   parameter w: float32   =>  parameter w: float16
//   y = aten.linear(x, w)      a = aten._to_copy(x, dtype=float16)
//                              b = aten.linear(a, w)
//                              y = aten._to_copy(b, dtype=float32)

#include <fmt/format.h>

#include <cmath>

#include "calibrate/calibration.h"
#include "calibrate/ranges.h"
#include "edit/input_edit.h"
#include "io/schema/weight_notes.h"
#include "passes/dialect.h"
#include "passes/passes.h"
#include "passes/precision/layer_error_recorder.h"
#include "passes/precision/options.h"
#include "precision/half/conversion.h"
#include "precision/half/restoration.h"
#include "support/text.h"

namespace pt2opt::passes {
namespace {

using namespace precision;

Request requestOf(const Options& options) {
  constexpr double kFloat16Threshold = 512;
  Request request{.dtype = dtypeNamed(options.text("dtype")).value(),
                  .isForWeightsOnly = options.flag("weights-only"),
                  .convertsInterface = options.text("io") == "convert",
                  .keep = options.list("keep")};
  request.threshold = !options.text("threshold").empty() ? options.number("threshold")
                      : request.dtype == DType::Float16  ? kFloat16Threshold
                                                         : INFINITY;
  if (request.threshold <= 0) throw usageError("threshold has to be above 0");
  return request;
}

/// Whether the program has to be run to see how large its values get. bfloat16 has the range of
/// float32, and the range of a weight can be read off without a run.
bool needsRanges(const Request& request) {
  if (request.dtype == DType::BFloat16 && std::isinf(request.threshold)) return false;
  return !request.isForWeightsOnly || request.convertsInterface;
}

/// Returns how many calls become narrow.
size_t remarkOnCalls(Rewriter& rewriter, const Request& request, const Blocklist& blocklist,
                     const Plan& plan) {
  size_t count = 0;
  forEachNode(rewriter.program().graph(), [&](const Node& call) {
    const Role role = blocklist.roleOf(call);
    if (role == Role::View || role == Role::Neutral) return;
    bool takesFloat32 = false;
    call.forEachOperand([&](const Value& operand) { takesFloat32 |= isFloat32(operand); });
    if (plan.computesNarrow.get(call)) {
      rewriter.report().changed(call, "converted", "to " + nameOf(request.dtype));
      ++count;
    } else if (const Obstacle& obstacle = blocklist.of(call);
               obstacle && takesFloat32 && !request.isForWeightsOnly) {
      rewriter.report().kept(call, obstacle.reason, obstacle.detail);
    }
  });
  return count;
}

/// Returns how many stored tensors become narrow.
size_t remarkOnWeights(Rewriter& rewriter, const Request& request, const Blocklist& blocklist,
                       const Plan& plan) {
  size_t count = 0;
  for (const auto& input : rewriter.program().graph().inputs()) {
    if (!input->isStored() || !isFloat32(*input)) continue;
    if (plan.isNarrow.get(*input)) {
      rewriter.report().changed(*input, "converted", "to " + nameOf(request.dtype));
      ++count;
    } else if (const Obstacle& obstacle = blocklist.of(*input)) {
      rewriter.report().kept(*input, obstacle.reason, obstacle.detail);
    }
  }
  return count;
}

void warnOfWideInterface(Rewriter& rewriter, const Request& request) {
  const Program& program = rewriter.program();
  std::vector<std::string> names;
  for (const Value* input : program.inputsOfKind(InputKind::User)) {
    if (isFloat32(*input) && !matchesInput(request.keep, *input)) names.push_back(input->name());
  }
  for (size_t i = 0; i < program.outputSpecs.size(); ++i) {
    const Value* result = program.graph().outputs()[i].argument.value();
    if (program.outputSpecs[i].kind == OutputKind::User && result != nullptr && isFloat32(*result))
      names.push_back(result->name());
  }
  if (names.empty()) return;
  rewriter.report().warn("io=convert leaves in float32 what is too large, written to or state: " +
                         listSome(names));
}

/// Other weights give other activations, so `set-weights` has to measure them again.
void noteThreshold(Rewriter& rewriter, const Request& request) {
  WeightNotes notes = WeightNotes::of(rewriter.program());
  notes.float16Threshold = std::min(request.threshold, NormalRange::of(request.dtype).most);
  notes.writeTo(rewriter.edits().program());
}

void runMixedPrecision(Rewriter& rewriter, const Options& options) {
  const Request request = requestOf(options);
  const Bar bar = barOf(options);
  refuseEdge(rewriter.program());
  warnOfIdleKeeps(rewriter, options);
  rewriter.report().advise(Reason::NoValues, "set-weights");

  std::optional<Calibration> calibration;
  if (needsRanges(request) || !bar.isEmpty()) {
    calibration.emplace(rewriter, options.list("inputs"));
  } else if (!options.list("inputs").empty()) {
    rewriter.report().warn("these options need no calibration, so inputs= is idle");
  }
  // A threshold is fitted to nothing, so it is looked for in the batches that judge too.
  std::optional<RangeObserver> ranges;
  if (needsRanges(request)) calibration->run({&ranges.emplace(rewriter)});
  Blocklist blocklist(rewriter, request, ranges ? &*ranges : nullptr);
  std::optional<LayerErrorRecorder> layerErrors;
  if (!bar.isEmpty()) {
    const Judging judging = calibration->holdOut(bar);
    layerErrors.emplace(rewriter, judging.batches);
    restoreAccuracy(rewriter, request, judging, blocklist);
  }
  const Plan plan = makePlan(rewriter.program(), rewriter.analysis(), request, blocklist);

  const size_t calls = remarkOnCalls(rewriter, request, blocklist, plan);
  const size_t weights = remarkOnWeights(rewriter, request, blocklist, plan);
  std::optional<InputEdit> inputs;
  if (request.convertsInterface) inputs.emplace(rewriter);
  const size_t casts = convert(rewriter, plan, request.dtype);
  rewriter.report().note(fmt::format("{} and {} in {}, with {}", counted(calls, "call"),
                                     counted(weights, "tensor"), nameOf(request.dtype),
                                     counted(casts, "cast")));
  if (ranges && request.dtype == DType::Float16 && calls > 0) noteThreshold(rewriter, request);
  if (inputs) {
    rewriter.report().log().changedDTypes |= rewriter.changed();
    warnOfWideInterface(rewriter, request);
    if (rewriter.changed()) inputs->refitSamples(true);
  }
  if (layerErrors) layerErrors->finish();
}

}  // namespace

Pass mixedPrecision() {
  using enum OptionSpec::Type;
  return {
      "mixed-precision",
      "Convert a float32 program to float16 or bfloat16, where that is safe",
      "Halves the size, and speeds up processors that compute in 16 bits. Matrix products, "
      "convolutions, attention and embeddings are converted, with their weights and the plain "
      "arithmetic on the way from one to the next. All else keeps its digits, and so does a call "
      "that sees a value above `threshold` on the calibration inputs. With a bar, such as "
      "`min-cosine`, the calls that hurt most go back to float32 until the results meet it. "
      "Weights keep their names. "
      "[Precision](precision.md) has the rules and the figures.",
      withBarAndKeep(
          {{"dtype", Text, "float16|bfloat16", "float16", "The dtype to convert to"},
           {"inputs", List, "PATH", "",
            "Batches to calibrate on, as `trace` takes them. By default the sample inputs"},
           {"threshold", Number, "X", "",
            "Keep calls in float32 that see a value above this. By default 512 for float16, and "
            "none for bfloat16"},
           {"weights-only", Flag, "", "false", "Store weights in 16 bits, but compute in float32"},
           {"io", Text, "keep|convert", "keep",
            "Whether float32 inputs and results keep their dtype"}}),
      runMixedPrecision,
      Exactness::Lossy};
}

}  // namespace pt2opt::passes
