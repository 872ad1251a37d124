// For stock PyTorch, without the views:
//
//   parameter w: float32   =>  buffer q: int8, s: bfloat16
//   y = aten.linear(x, w)      a = aten._to_copy(x, dtype=bfloat16)
//                              b = aten._weight_int8pack_mm(a, q, s)
//                              y = aten._to_copy(b, dtype=float32)
//
// For x86 the product is one of integers, as precision/integer/int_mm_calls.h shows.
//
// With activations=static, where the back end takes each quantize and dequantize into the layer:
//
//   a = aten.conv2d(x, w, b)  =>  d = dequantize(quantize(x))
//   y = aten.relu(a)              a = aten.conv2d(d, dequantize(q, s), b)
//                                 y = dequantize(quantize(aten.relu(a)))

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "check/accuracy.h"
#include "passes/dialect.h"
#include "passes/fuse/channels_last.h"
#include "passes/passes.h"
#include "passes/precision/layer_error_recorder.h"
#include "passes/precision/options.h"
#include "passes/precision/quantize/equalization.h"
#include "passes/precision/quantize/integer_ports.h"
#include "passes/precision/quantize/notes.h"
#include "passes/precision/quantize/preparation.h"
#include "precision/four_bits/four_bit_plan.h"
#include "precision/integer/plan_for_bar.h"
#include "precision/integer/plan_writer.h"
#include "support/text.h"

namespace pt2opt::passes {
namespace {

using namespace precision;

Scheme schemeOf(const Options& options) {
  constexpr double kGroupStep = 32;
  const bool hasGroup = !options.text("group").empty();
  const double group = hasGroup ? options.number("group") : kGroupStep;
  const Target& target = *Target::named(options.text("for"));
  const std::string& activations = options.text("activations");
  Scheme scheme{.target = target,
                .bits = options.text("bits") == "4" ? 4 : 8,
                .isStatic = activations.empty() ? target.needsIntegers() : activations == "static",
                .prefersInt16 = options.text("activation-bits") == "16",
                .convertsInterface = options.text("io") == "convert"};
  if (!target.isPyTorch && !target.delegate)
    throw usageError("ExecuTorch's own kernels have no layers in integers", "quantize for=xnnpack");
  if (target.needsIntegers() && !scheme.isStatic)
    throw usageError(fmt::format("{} takes only activations=static", target.delegate.name));
  if (scheme.bits == 4 && target.isPyTorch)
    throw usageError("PyTorch has no portable operator for bits=4", "add for=xnnpack");
  if (scheme.prefersInt16 && (target.staticFormat == nullptr || !target.staticFormat->hasInt16))
    throw usageError(fmt::format("{} has no activation-bits=16", target.name), "quantize for=tosa");
  if (scheme.bits == 8 && hasGroup)
    throw usageError("8 bits have one scale per channel, so no group=");
  if (scheme.bits == 8 && !options.text("max-size").empty())
    throw usageError("max-size= chooses between 4 and 8 bits", "add for=xnnpack:bits=4");
  if (group < kGroupStep || group > INT32_MAX || std::fmod(group, kGroupStep) != 0)
    throw usageError("group=" + options.text("group") + " is not a positive multiple of 32");
  scheme.group = static_cast<int64_t>(group);
  if (!scheme.isStatic) {
    if (scheme.convertsInterface) throw usageError("io=convert needs activations=static");
    return scheme;
  }
  if (target.staticFormat == nullptr)
    throw usageError("stock PyTorch would only simulate activations=static", "add for=xnnpack");
  if (scheme.bits == 4) throw usageError("activations=static takes 8-bit weights, so no bits=4");
  if (options.list("inputs").empty())
    throw usageError("activations=static needs real batches to calibrate on", "add inputs=PATH");
  return scheme;
}

/// Empty if there is to be no search.
Bar barToSearchFor(const Options& options, const Scheme& scheme) {
  const Bar bar = barOf(options);
  const bool searches = options.flag("search");
  if (!searches && !bar.isEmpty()) throw usageError("a bar needs a search, so no search=false");
  if (!searches && !options.text("max-size").empty())
    throw usageError("max-size= needs a search, so no search=false");
  return bar.isEmpty() && searches && scheme.isStatic ? Bar{.minSnr = kUsualLeastSnr} : bar;
}

/// Answers for `keep=` and `--skip`. It compares memory and not names, since the graph reads tied
/// weights through one name, and the user may give another.
std::function<Reason(const Value&)> keptTensors(Rewriter& rewriter,
                                                const std::vector<std::string>& globs) {
  const Program& program = rewriter.program();
  std::vector<std::pair<Tensor, Reason>> kept;
  for (const auto& input : program.graph().inputs()) {
    if (!input->isStored()) continue;
    const Tensor& tensor = program.storedFor(*input).tensor;
    if (matchesInput(globs, *input)) kept.emplace_back(tensor, Reason::Asked);
    if (rewriter.protection().skips(*input)) kept.emplace_back(tensor, Reason::Skipped);
  }
  return [&program, &globs, kept](const Value& input) {
    if (!input.isStored()) return matchesInput(globs, input) ? Reason::Asked : Reason::None;
    const Tensor& tensor = program.storedFor(input).tensor;
    for (const auto& [other, reason] : kept) {
      if (other.storage == tensor.storage && other.geometry == tensor.geometry) return reason;
    }
    return Reason::None;
  };
}

void runQuantize(Rewriter& rewriter, const Options& options) {
  Scheme scheme = schemeOf(options);
  const Bar bar = barToSearchFor(options, scheme);
  refuseEdge(rewriter.program());
  warnOfIdleKeeps(rewriter, options);
  const std::vector<std::string>& keep = options.list("keep");
  scheme.whyCallIsKept = [&](const Node& call) {
    return matchesNode(keep, call) ? Reason::Asked : Reason::None;
  };
  scheme.whyTensorIsKept = keptTensors(rewriter, keep);

  const bool hasInputs = !options.list("inputs").empty();
  std::optional<Calibration> calibration;
  const std::optional<int64_t> mostBytes =
      options.text("max-size").empty() ? std::nullopt : std::optional(options.size("max-size"));
  if (hasInputs || !bar.isEmpty() || mostBytes)
    calibration.emplace(rewriter, options.list("inputs"));
  if (scheme.isStatic) calibration->requireNumbers();
  std::optional<Judging> judging;
  if (!bar.isEmpty()) judging = calibration->holdOut(bar);
  std::optional<LayerErrorRecorder> layerErrors;
  if (judging || scheme.isStatic)
    layerErrors.emplace(rewriter, judging ? judging->batches : calibration->batches());

  if (scheme.target.whyNotChannelsLast) undoChannelsLast(rewriter);
  if (scheme.isStatic) prepareForStaticInt8(rewriter, scheme);
  if (scheme.usesIntMm()) prepareConvolutions(rewriter, scheme);
  rewriter.report().advise(Reason::SharedArgument, "");
  rewriter.report().advise(Reason::NoValues, "set-weights");
  if (scheme.isStatic && judging)
    equalizeIfBetter(rewriter, scheme, calibration->batches(), *judging);

  Quantization quantization(rewriter, scheme);
  if (scheme.bits == 8 && !quantization.layers().empty())
    quantization.prepare(hasInputs ? &*calibration : nullptr);
  if (mostBytes) requireRoom(*mostBytes, quantization, rewriter);
  const std::vector<std::string> reasons = noteWhatStays(rewriter, quantization.layers());
  if (std::ranges::none_of(quantization.layers(), &IntegerLayer::mayBeQuantized)) {
    return rewriter.report().warn("there is no layer that it takes" +
                                  (reasons.size() == 1 ? ": " + reasons.front() : ""));
  }

  const IntegerPlan plan =
      scheme.bits == 4
          ? planFourBits({calibration ? &*calibration : nullptr, hasInputs, judging, mostBytes},
                         quantization, rewriter)
      : judging ? planThatMeets(*judging, quantization, rewriter)
                : quantization.planFor(quantization.graph().mostQuantized());
  noteResult(plan, quantization, rewriter);
  noteCopiedResults(plan, quantization, rewriter.report());
  noteInstructions(scheme.target, rewriter.report());
  const IdMap<Node, bool> ports =
      writePlan(plan, quantization, rewriter, CopyMap::identity(rewriter.program()));
  if (layerErrors) layerErrors->finish();
  if (scheme.convertsInterface) convertPorts(ports, rewriter);
  if (scheme.target.needsIntegers()) warnOfCallsOutside(rewriter, scheme.target);
}

}  // namespace

Pass quantize() {
  using enum OptionSpec::Type;
  return {
      "quantize",
      "Store weights as integers, and for x86, XNNPACK or Arm compute in int8",
      "Leaves a quarter of the size, or less. It takes linear layers and embeddings, with "
      "`for=x86` the convolutions that get faster, and with "
      "`activations=static` convolutions and the calls between layers. A weight becomes "
      "`{fqn}_integers` and `{fqn}_scales`, which for x86 have underscores for dots. With "
      "`inputs`, scales and integers are chosen to keep "
      "each layer's results close, rather than its weights. With a bar, such as `max-kl`, a search "
      "leaves in floats, or with `bits=4` in 8 bits, what hurts most for its cost. A layer also "
      "stays if its target cannot take "
      "it, or if some other call needs its weight as it is. "
      "[Precision](precision.md) has the methods and the figures.",
      withBarAndKeep(
          {{"for", Text, "aten|x86|xnnpack|tosa", "aten",
            "What will run it: stock PyTorch on any CPU, the same with AVX-512 VNNI, or ExecuTorch "
            "with XNNPACK or Arm's back end"},
           {"activations", Text, "dynamic|static", "",
            "Whether layers take and give floats, or for ExecuTorch int8 at scales that `inputs` "
            "decide. The default is `dynamic`, but `tosa` is always static"},
           {"activation-bits", Text, "8|16", "8",
            "For `tosa`, 16 puts all activations that can be in int16. With 8, a search may"},
           {"bits", Text, "8|4", "8", "8 with a scale per channel, or for XNNPACK 4 in groups"},
           {"group", Number, "N", "",
            "How many 4-bit weights share a scale: 32, the default, or a multiple of that"},
           {"max-size", Size, "SIZE", "",
            "With 4 bits, give 8 to the weights that need them most, until all of them together "
            "take this much of a `.pte`"},
           {"inputs", List, "PATH", "", "Batches to calibrate on, as `trace` takes them"},
           {"search", Flag, "", "true",
            "With static activations and no bar, search for a result that passes the lossy test"},
           {"io", Text, "keep|convert", "keep",
            "With static activations, whether inputs and results stay floats or become int8"}}),
      runQuantize,
      Exactness::Lossy};
}

}  // namespace pt2opt::passes
