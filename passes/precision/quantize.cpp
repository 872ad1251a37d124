#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "ir/subclass.h"
#include "passes/dialect.h"
#include "passes/fuse/channels_last.h"
#include "passes/passes.h"
#include "passes/precision/options.h"
#include "passes/precision/remainder.h"
#include "precision/calibration.h"
#include "precision/input_moments.h"
#include "precision/integer_calls.h"
#include "precision/weight_rows.h"
#include "support/text.h"

namespace pt2opt::passes {
namespace {

using namespace precision;

/// What the user has asked for.
struct Scheme {
  static Scheme of(const Options& options) {
    constexpr double kGroupStep = 32;
    const Target target = options.text("for") == "aten" ? Target::Aten : Target::Xnnpack;
    const bool hasGroup = !options.text("group").empty();
    const double group = hasGroup ? options.number("group") : kGroupStep;
    const int bits = options.text("bits") == "4" ? 4 : 8;
    if (bits == 4 && target == Target::Aten)
      throw usageError("PyTorch has no portable operator for bits=4", "add for=xnnpack");
    if (bits == 8 && hasGroup) throw usageError("8 bits have one scale per channel, so no group=");
    if (group < kGroupStep || group > INT32_MAX || std::fmod(group, kGroupStep) != 0)
      throw usageError("group=" + options.text("group") + " is not a positive multiple of 32");
    return {target, bits, static_cast<int64_t>(group)};
  }

  Target target;
  int bits;
  int64_t group;
};

bool hasSizeFromData(const Value& value) {
  return std::ranges::any_of(value.tensorType()->sizes, [](const SymInt& size) {
    return size.expr && std::ranges::any_of(size.expr->symbols(), isDataDependent);
  });
}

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
    warnOfIdleKeeps(rewriter_, "quantize", options_);
    rewriter_.advise(Reason::SharedArgument, "");
    rewriter_.advise(Reason::NoValues, "set-weights");
    if (scheme_.target == Target::Xnnpack) undoChannelsLast(rewriter_);
    const std::vector<WeightUse> uses =
        findWeightUses(rewriter_, [&](const WeightUse& use) { return whyNotQuantizable(use); });
    noteWhatStays(rewriter_, uses);
    if (uses.empty()) return rewriter_.listener().warn("quantize: there is no layer that it takes");
    if (!options_.list("inputs").empty()) calibrate(uses);

    std::vector<Weight> weights = weightsOf(uses);
    IdMap<Node, const Weight*> weightOf;
    for (size_t done = 0; Weight& weight : weights) {
      rewriter_.listener().progress("quantize", done++, weights.size());
      quantize(weight);
      for (const WeightUse* use : weight.uses) weightOf[*use->call] = &weight;
    }
    rewriter_.listener().progress("quantize", weights.size(), weights.size());
    replaceAll(uses, weightOf);
    if (!uncalibrated_.empty()) {
      rewriter_.listener().warn("quantize: the inputs give no finite numbers but 0 to calibrate " +
                                listSome(uncalibrated_) + " on");
    }
    const Weight& worst = *std::ranges::max_element(weights, {}, &Weight::error);
    rewriter_.note(fmt::format("{}; the worst is '{}': {}", counted(weights.size(), "weight"),
                               worst.first().stored->spec->fqn, worst.summary));
  }

 private:
  Obstacle whyNotQuantizable(const WeightUse& use) const {
    // The x86 kernel of `_weight_int8pack_mm` reads this many at once, even past the end of a row.
    constexpr int64_t kAtenStep = 16;
    if (matchesNode(options_.list("keep"), *use.call)) return {Reason::Asked};
    if (const Reason reason = whyKept(*use.stored); reason != Reason::None) return {reason};
    const DType dtype = use.matrix.dtype;
    const bool isHalf = dtype == DType::Float16 || dtype == DType::BFloat16;
    if (dtype != DType::Float32 && (!isHalf || scheme_.target == Target::Xnnpack))
      return {Reason::Unsupported, "its weight is " + nameOf(dtype)};
    if (use.rows() == 0 || use.columns() == 0) return {Reason::Unsupported, "its weight is empty"};
    if (use.isLookup()) {
      // A small table, such as BERT's token types, saves little, and its error reaches every token.
      if (use.matrix.bytes() >= rewriter_.log().after.storedBytes / 1000) return {};
      return {Reason::Unsupported, "a table of under a thousandth of the model is not worth it"};
    }
    if (scheme_.target == Target::Xnnpack && hasSizeFromData(*use.operand))
      return {Reason::Unsupported, "its input may turn out empty, which torchao does not take"};
    if (scheme_.target == Target::Xnnpack && use.columns() == 1)
      return {Reason::Unsupported, "it has one input feature, which torchao does not take"};
    const int64_t step = scheme_.target == Target::Aten ? kAtenStep
                         : scheme_.bits == 4            ? scheme_.group
                                                        : 1;
    if (use.columns() % step == 0) return {};
    return {Reason::Unsupported,
            fmt::format("its {} input features are no multiple of {}", use.columns(), step)};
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

  /// Collects the moments of each layer's input. Layers with the same input, such as the
  /// projections to queries, keys and values, share them.
  void calibrate(const std::vector<WeightUse>& uses) {
    IdMap<Node, const WeightUse*> firstReaders;
    for (const WeightUse& use : uses) {
      if (!use.isLookup() && moments_.try_emplace(use.input).second) firstReaders[*use.call] = &use;
    }
    Interpreter::Hooks hooks;
    hooks.onOperands = [&](const Node& call, Interpreter::Lookup lookup, const CallOptions&) {
      if (const WeightUse* use = firstReaders.get(call))
        moments_.at(use->input).add(lookup(*use->operand).asTensor(), rewriter_.backend());
    };
    Calibration(rewriter_, "quantize", options_.list("inputs")).run(std::move(hooks));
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
      if (!use->isLookup() && moments_.contains(use->input))
        all.add(moments_.at(use->input), rewriter_.backend());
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
      uncalibrated_.push_back(first.stored->spec->fqn);
    const std::optional<RoundedMatrix> rounded =
        roundToGrid(first.matrix, grid, sensitivity ? &*sensitivity : nullptr, rewriter_.spill(),
                    rewriter_.backend());
    if (!rounded) throw nonFiniteWeight(first.stored->spec->fqn);

    Tensor scales = rounded->scales;
    if (scheme_.target == Target::Aten) {
      scales.geometry = Geometry::contiguous({first.rows()});
      scales = rewriter_.backend().cast({scales}, DType::BFloat16).asTensor();
    }
    scales.storage = rewriter_.spill().keep(scales.storage);
    weight.stored = {grid, &store(first, "integers", rounded->integers),
                     &store(first, "scales", scales)};
    if (scheme_.target == Target::Xnnpack && isMultiplied) {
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
    const InputSpec& original = *use.stored->spec;
    const InputSpec like{
        .kind = original.kind <= InputKind::Buffer ? InputKind::Buffer : InputKind::Constant,
        .persistent = original.persistent};
    tensor.device = use.stored->tensorType()->device;
    return rewriter_.storeAs(like, innerName(rewriter_.program(), original.fqn, suffix),
                             std::move(tensor), rewriter_.sourcesOf(*use.stored));
  }

  void replaceAll(const std::vector<WeightUse>& uses, const IdMap<Node, const Weight*>& weightOf) {
    IntegerCalls calls(rewriter_, scheme_.target);
    // One layer may give the input of the next, which then has to read what has replaced it.
    IdMap<Value, Value*> successors;
    const auto current = [&](Value* value) {
      return value != nullptr && successors.get(*value) != nullptr ? successors.get(*value) : value;
    };
    for (WeightUse use : uses) {
      const Weight& weight = *weightOf.get(*use.call);
      const Sources sources = rewriter_.sourcesOf(*use.stored);
      use.input = current(use.input);
      use.bias = current(use.bias);
      Value& result = calls.resultOf(use, weight.stored);
      const Reason reason =
          rewriter_.replace(*use.last, {&result}, {.action = "removed", .ownsMemory = true});
      if (reason != Reason::None) {
        rewriter_.remarkKept(*use.call, reason);
        continue;
      }
      successors[*use.last->result()] = &result;
      rewriter_.discard(*use.call, "quantized", sources, weight.summary);
    }
  }

  Rewriter& rewriter_;
  const Options& options_;
  Scheme scheme_;
  std::vector<std::pair<const Tensor*, Reason>> kept_;
  std::map<const Value*, InputMoments> moments_;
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
