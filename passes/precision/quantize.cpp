// For stock PyTorch, without the views:
//
//   parameter w: float32   =>  buffer q: int8, s: bfloat16
//   y = aten.linear(x, w)      a = aten._to_copy(x, dtype=bfloat16)
//                              b = aten._weight_int8pack_mm(a, q, s)
//                              y = aten._to_copy(b, dtype=float32)

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "calibrate/calibration.h"
#include "calibrate/input_moments.h"
#include "ir/ops/subclass.h"
#include "passes/dialect.h"
#include "passes/fuse/channels_last.h"
#include "passes/passes.h"
#include "passes/precision/options.h"
#include "passes/precision/remainder.h"
#include "precision/integer/integer_calls.h"
#include "precision/weight_rows.h"
#include "support/text.h"

namespace pt2opt::passes {
namespace {

using namespace precision;

/// What the user has asked for.
struct Scheme {
  static Scheme of(const Options& options) {
    constexpr double kGroupStep = 32;
    const Target& target = *Target::named(options.text("for"));
    const bool hasGroup = !options.text("group").empty();
    const double group = hasGroup ? options.number("group") : kGroupStep;
    const int bits = options.text("bits") == "4" ? 4 : 8;
    if (bits == 4 && !target.integers.hasGroups)
      throw usageError("PyTorch has no portable operator for bits=4", "add for=xnnpack");
    if (bits == 8 && hasGroup) throw usageError("8 bits have one scale per channel, so no group=");
    if (group < kGroupStep || group > INT32_MAX || std::fmod(group, kGroupStep) != 0)
      throw usageError("group=" + options.text("group") + " is not a positive multiple of 32");
    return {target, bits, static_cast<int64_t>(group)};
  }

  const Target& target;
  int bits;
  int64_t group;
};

/// One matrix, and all the layers that share it.
struct Weight {
  const WeightUse& first() const { return *uses.front(); }

  std::vector<const WeightUse*> uses;
  IntegerWeight stored;
  std::string summary;
  double error = 0;
};

class Quantizer {
 public:
  Quantizer(Rewriter& rewriter, const Options& options)
      : rewriter_(rewriter), options_(options), scheme_(Scheme::of(options)) {
    for (const auto& input : rewriter.program().graph().inputs()) {
      if (!input->isStored()) continue;
      const Tensor* tensor = &rewriter.program().storedFor(*input).tensor;
      if (matchesInput(options.list("keep"), *input)) kept_.emplace_back(tensor, Reason::Asked);
      if (rewriter.protection().skips(*input)) kept_.emplace_back(tensor, Reason::Skipped);
    }
  }

  void run() {
    refuseEdge(rewriter_.program());
    warnOfIdleKeeps(rewriter_, options_);
    rewriter_.report().advise(Reason::SharedArgument, "");
    rewriter_.report().advise(Reason::NoValues, "set-weights");
    if (scheme_.target.whyNotChannelsLast) undoChannelsLast(rewriter_);
    const std::vector<WeightUse> uses =
        findWeightUses(rewriter_, [&](const WeightUse& use) { return whyNotQuantizable(use); });
    noteWhatStays(rewriter_, uses);
    if (uses.empty()) return rewriter_.report().warn("there is no layer that it takes");
    if (!options_.list("inputs").empty()) calibrate(uses);

    std::vector<Weight> weights = weightsOf(uses);
    IdMap<Node, const Weight*> weightOf;
    for (size_t done = 0; Weight& weight : weights) {
      rewriter_.listener().progress("quantize", done++, weights.size());
      quantize(weight);
      for (const WeightUse* use : weight.uses) weightOf[use->call()] = &weight;
    }
    rewriter_.listener().progress("quantize", weights.size(), weights.size());
    replaceAll(uses, weightOf);
    if (!uncalibrated_.empty()) {
      rewriter_.report().warn("the inputs give no finite numbers but 0 to calibrate " +
                              listSome(uncalibrated_) + " on");
    }
    const Weight& worst = *std::ranges::max_element(weights, {}, &Weight::error);
    rewriter_.report().note(fmt::format("{}; the worst is '{}': {}",
                                        counted(weights.size(), "weight"),
                                        worst.first().stored->spec()->fqn, worst.summary));
  }

 private:
  Obstacle whyNotQuantizable(const WeightUse& use) const {
    if (matchesNode(options_.list("keep"), use.call())) return {Reason::Asked};
    if (const Reason reason = whyKept(*use.stored); reason != Reason::None) return {reason};
    const int64_t group = scheme_.bits == 4 ? scheme_.group : 0;
    if (Obstacle obstacle = scheme_.target.whyNotQuantized(use.layer, use.matrix, group))
      return obstacle;
    // A small table, such as BERT's token types, saves little, and its error reaches every token.
    if (use.isLookup() && use.matrix.bytes() < rewriter_.report().log().after.storedBytes / 1000)
      return {Reason::Unsupported, "a table of under a thousandth of the model is not worth it"};
    return {};
  }

  /// Whether `keep=` or `--skip` names this tensor. It compares memory and not names, since the
  /// graph reads tied weights through one name, and the user may give another.
  Reason whyKept(const Value& stored) const {
    const Tensor& tensor = rewriter_.program().storedFor(stored).tensor;
    for (const auto& [other, reason] : kept_) {
      if (other->storage == tensor.storage && other->geometry == tensor.geometry) return reason;
    }
    return Reason::None;
  }

  void calibrate(const std::vector<WeightUse>& uses) {
    for (const WeightUse& use : uses) {
      if (!use.isLookup()) moments_.watch(use.input(), use.layer);
    }
    Calibration(rewriter_, options_.list("inputs")).run({&moments_});
  }

  static std::vector<Weight> weightsOf(const std::vector<WeightUse>& uses) {
    std::vector<Weight> weights;
    std::map<std::tuple<const Storage*, int64_t, Dims, Dims, DType>, size_t> places;
    for (const WeightUse& use : uses) {
      const auto& [sizes, strides, offset] = use.matrix.geometry;
      const Storage* storage = use.matrix.storage.get();
      const auto [place, isNew] =
          places.try_emplace({storage, offset, sizes, strides, use.matrix.dtype}, weights.size());
      (isNew ? weights.emplace_back() : weights[place->second]).uses.push_back(&use);
    }
    return weights;
  }

  std::optional<Sensitivity> sensitivityOf(const Weight& weight) {
    InputMoments all;
    for (const WeightUse* use : weight.uses) {
      const InputMoments* own = use->isLookup() ? nullptr : moments_.of(use->input());
      if (own != nullptr) all.add(*own, rewriter_.backend());
    }
    return all.sensitivity(rewriter_.backend());
  }

  void quantize(Weight& weight) {
    const WeightUse& first = weight.first();
    const bool isMultiplied = !std::ranges::all_of(weight.uses, &WeightUse::isLookup);
    // Only XNNPACK's linear layers pack 4 bits, so a table that none of them shares gets 8.
    const bool hasGroups = isMultiplied && scheme_.bits == 4;
    const Grid grid = hasGroups ? Grid{4, scheme_.group} : Grid{8, first.columns()};
    const std::optional<Sensitivity> sensitivity = sensitivityOf(weight);
    if (isMultiplied && !sensitivity && !options_.list("inputs").empty())
      uncalibrated_.push_back(first.stored->spec()->fqn);
    const std::optional<RoundedMatrix> rounded =
        roundToGrid(first.matrix, grid, sensitivity ? &*sensitivity : nullptr, rewriter_.spill(),
                    rewriter_.backend());
    if (!rounded) throw nonFiniteWeight(first.stored->spec()->fqn);

    const IntegerFormat& format = scheme_.target.integers;
    Tensor scales = rounded->scales;
    if (!format.hasGroups) scales.geometry = Geometry::contiguous({first.rows()});
    scales = rewriter_.backend().cast({scales}, format.scales).asTensor();
    scales.storage = rewriter_.spill().keep(scales.storage);
    weight.stored = {grid, &store(first, "integers", rounded->integers),
                     &store(first, "scales", scales)};
    if (format.hasZeroPoints && isMultiplied) {
      weight.stored.zeroPoints =
          &store(first, "zero_points", Tensor::blank(DType::Int8, scales.geometry));
    }
    weight.error = rounded->error;
    weight.summary =
        fmt::format("{}, with an error of {:.2f}% in its {}",
                    hasGroups ? fmt::format("4 bits in groups of {}", grid.group) : "8 bits",
                    100 * weight.error, sensitivity ? "results" : "weight");
  }

  /// Stores `tensor` in the module of the weight. It is never a parameter, as it cannot be trained.
  Value& store(const WeightUse& use, std::string_view suffix, Tensor tensor) {
    const InputSpec& original = *use.stored->spec();
    const InputSpec like{
        .kind = original.kind <= InputKind::Buffer ? InputKind::Buffer : InputKind::Constant,
        .persistent = original.persistent};
    tensor.device = use.stored->tensorType()->device;
    return rewriter_.storeAs(like, innerName(rewriter_.program(), original.fqn, suffix),
                             std::move(tensor), rewriter_.sourcesOf(*use.stored));
  }

  void replaceAll(const std::vector<WeightUse>& uses, const IdMap<Node, const Weight*>& weightOf) {
    IntegerCalls calls(rewriter_, scheme_.target.integers);
    for (const WeightUse& use : uses) {
      const Weight& weight = *weightOf.get(use.call());
      const Sources sources = rewriter_.sourcesOf(*use.stored);
      Value& result = calls.resultOf(use, weight.stored);
      const Reason reason =
          rewriter_.replace(use.last(), {&result}, {.action = "removed", .ownsMemory = true});
      if (reason != Reason::None) {
        rewriter_.report().kept(use.call(), reason);
        continue;
      }
      rewriter_.edits().discard(use.call(), "quantized", sources, weight.summary);
    }
  }

  Rewriter& rewriter_;
  const Options& options_;
  Scheme scheme_;
  std::vector<std::pair<const Tensor*, Reason>> kept_;
  MomentObserver moments_{rewriter_.backend()};
  std::vector<std::string> uncalibrated_;
};

}  // namespace

Pass quantize() {
  using enum OptionSpec::Type;
  return {
      "quantize",
      "Store the weights of linear layers and embeddings as integers",
      "Leaves a quarter of the size, or less. A weight becomes `{fqn}_integers` and "
      "`{fqn}_scales`. With `inputs`, scales and integers are chosen to keep each layer's results "
      "close, rather than its weights. The report has the error of each layer. A layer stays if "
      "its target cannot take it, or if some other call needs its weight as it is. "
      "[Precision](precision.md) has the methods and the figures.",
      {{"for", Text, "aten|xnnpack", "aten",
        "What will run it: stock PyTorch, or ExecuTorch with XNNPACK"},
       {"bits", Text, "8|4", "8", "8 with a scale per channel, or for XNNPACK 4 in groups"},
       {"group", Number, "N", "",
        "How many 4-bit weights share a scale: 32, the default, or a multiple of that"},
       {"inputs", List, "PATH", "", "Batches to calibrate on, as `trace` takes them"},
       keepOption()},
      [](Rewriter& rewriter, const Options& options) { Quantizer(rewriter, options).run(); },
      Exactness::Lossy};
}

}  // namespace pt2opt::passes
