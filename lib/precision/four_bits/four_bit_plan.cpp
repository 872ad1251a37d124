#include "precision/four_bits/four_bit_plan.h"

#include <fmt/format.h>

#include <algorithm>

#include "calibrate/bar_text.h"
#include "check/comparison_text.h"
#include "precision/four_bits/width_space.h"
#include "precision/integer/plan_for_bar.h"
#include "support/sizes.h"
#include "support/text.h"

namespace pt2opt::precision {
namespace {

/// Whether a result has a number for each row of a table, as logits have for each token.
bool isLanguageModel(const Program& program, const IntegerLayers& integers) {
  bool givesLogits = false;
  program.graph().exit().forEachOperand([&](const Value& result) {
    givesLogits |= result.tensorType() != nullptr && result.rank() > 0 &&
                   std::ranges::any_of(integers.layers, [&](const IntegerLayer& layer) {
                     return layer.use.isLookup() && result.sizes().back().is(layer.use.rows());
                   });
  });
  return givesLogits;
}

/// In decimal megabytes, as the sizes of models are usually given, and never less than it is.
std::string packedText(int64_t bytes) {
  constexpr int64_t kTenthOfMegabyte = 100'000;
  if (bytes < 10 * kTenthOfMegabyte) return fmt::format("{} B", bytes);
  return fmt::format("{:.1f} MB", static_cast<double>(roundUp(bytes, kTenthOfMegabyte)) / 1e6);
}

class FourBitPlanner {
 public:
  FourBitPlanner(const FourBitRequest& request, Quantization& quantization, Rewriter& rewriter)
      : request_(request),
        quantization_(quantization),
        rewriter_(rewriter),
        isLanguageModel_(isLanguageModel(rewriter.program(), integers_)),
        size_(integers_, quantization.scheme().group, rewriter),
        judging_(request.judging ? request.judging : judgingWithoutBar()),
        batches_(request.hasInputs ? request.calibration->batches() : std::vector<Batch>()),
        simulation_(integers_, rewriter) {}

  IntegerPlan run() {
    SequentialRounder rounder(integers_, quantization_.scheme().group, batches_, simulation_,
                              rewriter_);
    if (request_.judging || request_.mostBytes) {
      searchWith(rounder);
    } else {
      widths_ = usualWidths(integers_);
      model_ = rounder.fittedInTurn(widths_);
      if (judging_) scoreIfPossible();
    }
    noteWidths();
    if (score_) noteLoss(*score_);
    noteCalibration();
    quantization_.adopt(std::move(model_.weights));
    IntegerPlan plan;
    for (const IntegerLayer& layer : integers_.layers)
      plan.layers.push_back(widths_[layer.weight] == kFloats ? Arithmetic::Float
                                                             : Arithmetic::Dynamic);
    return plan;
  }

 private:
  /// Its bar only names what to measure.
  std::optional<Judging> judgingWithoutBar() const {
    if (request_.calibration == nullptr) return std::nullopt;
    const Bar measure = isLanguageModel_ ? Bar{.maxKl = 1} : Bar{.minSnr = 0};
    std::vector<Batch> heldOut = request_.calibration->holdOutSome();
    if (!heldOut.empty()) return Judging{measure, std::move(heldOut), true};
    if (!request_.mostBytes) return std::nullopt;
    return request_.calibration->holdOut(measure);
  }

  void scoreIfPossible() {
    try {
      score_ = RoundingJudge(*judging_, simulation_, rewriter_).scoreOf(model_.roundings());
    } catch (const UnmeasurableLoss& error) {
      rewriter_.report().note(error.what());
    }
  }

  void searchWith(SequentialRounder& rounder) {
    RoundingJudge judge(*judging_, simulation_, rewriter_);
    judging_ = judge.judging();
    const double mostCost = static_cast<double>(request_.mostBytes.value_or(kHuge));
    const Choices narrowest = narrowestWidths(integers_);
    WidthSpace space(integers_, size_, request_.judging ? kFloats : kEightBits, rounder, judge);
    if (request_.judging) {
      adoptIfMet(searchSparingly(space, {narrowest, space.scoreOf(narrowest)}, mostCost));
    } else {
      widths_.assign(narrowest.size(), kEightBits);
      if (size_.of(widths_) > request_.mostBytes)
        widths_ = safestWithin(space, narrowest, mostCost);
      score_ = space.scoreOf(widths_);
    }
    model_ = space.take(widths_);
  }

  std::vector<const Node*> callsAt(size_t width, const Choices& widths) const {
    std::vector<const Node*> calls;
    for (const IntegerLayer& layer : integers_.layers) {
      if (widths[layer.weight] == width) calls.push_back(&layer.use.call());
    }
    return calls;
  }

  void adoptIfMet(const SearchResult& result) {
    const auto countQuantized = [&](const Choices& widths) {
      return integers_.layers.size() - callsAt(kFloats, widths).size();
    };
    widths_ = result.best.choices;
    score_ = result.best.score;
    if (!score_->meetsBar || countQuantized(widths_) == 0)
      throw outOfReach(judging_->bar, result.trials, countQuantized,
                       request_.mostBytes ? "raise max-size=" : "");

    const std::vector<const Node*> wide = callsAt(kFloats, widths_);
    SearchLog log(*judging_, "int4", rewriter_.program(), wide);
    for (const auto& [widths, score] : result.trials) {
      log.trials.push_back({Share::of(rewriter_.program(), callsAt(kFourBits, widths)).flops, score,
                            widths == widths_});
    }
    std::vector<std::string> price;
    if (const size_t count = widenedWeights().size(); count > 0)
      price.push_back(counted(count, "weight") + " in 8 bits");
    if (!wide.empty()) price.push_back(priceOfFloats(log));
    record(std::move(log), join(price, " and "), rewriter_.report());
    for (const Node* call : wide) rewriter_.report().kept(*call, Reason::Accuracy);
  }

  /// The names of those that could have had 4 bits, and have 8.
  std::vector<std::string> widenedWeights() const {
    std::vector<std::string> names;
    for (size_t weight = 0; weight < widths_.size(); ++weight) {
      const WeightUse& use = integers_.firstUseOf(weight);
      if (widths_[weight] == kEightBits && !use.isLookup())
        names.push_back(use.stored->spec()->fqn);
    }
    return names;
  }

  void noteWidths() {
    Reporter& report = rewriter_.report();
    const double bits = size_.bitsPerWeight(widths_);
    report.note(fmt::format(
        "a .pte packs the weights into {}{}", packedText(size_.of(widths_)),
        bits > 0 ? fmt::format(", with {:.2f} bits per weight in the linear layers", bits) : ""));
    if (const std::vector<std::string> names = widenedWeights(); !names.empty())
      report.note(fmt::format("{} in 4 bits, and {} in 8: {}",
                              counted(std::ranges::count(widths_, kFourBits), "weight"),
                              names.size(), listSome(names)));
  }

  void noteLoss(const Score& score) {
    const AccuracyText text(score.figures);
    const Bar& bar = judging_->bar;
    const std::string batches = onBatches(countSequences(judging_->batches), judging_->areHeldOut);
    Reporter& report = rewriter_.report();
    if (score.figures.misses(Demand::Other)) {
      report.warn(fmt::format("a result differs by more than rounding, {}: {}", batches,
                              score.figures.fault));
    } else if ((isLanguageModel_ || bar.maxKl || bar.minTop1) && !text.kl.empty()) {
      report.note(
          fmt::format("KL {}, and the same top token for {}, {}", text.kl, text.top1, batches));
    } else if (!request_.judging) {
      report.note(figuresFor(bar, score) + ", " + batches);
    }
  }

  void noteCalibration() {
    warnOfUncalibrated(model_.uncalibrated, rewriter_.report());
    if (model_.batchesUsed == batches_.size()) return;
    rewriter_.report().note(fmt::format(
        "it calibrated only up to {}, as the activations of more would take too much memory",
        batches_[model_.batchesUsed - 1].label));
  }

  const FourBitRequest& request_;
  Quantization& quantization_;
  const IntegerLayers& integers_ = quantization_.integers();
  Rewriter& rewriter_;
  bool isLanguageModel_;
  PackedSize size_;
  std::optional<Judging> judging_;
  /// Those that calibrate.
  std::vector<Batch> batches_;
  Simulation simulation_;
  Choices widths_;
  RoundedModel model_;
  std::optional<Score> score_;
};

}  // namespace

void requireRoom(int64_t mostBytes, const Quantization& quantization, Rewriter& rewriter) {
  const IntegerLayers& integers = quantization.integers();
  const int64_t least =
      PackedSize(integers, quantization.scheme().group, rewriter).of(narrowestWidths(integers));
  if (least <= mostBytes) return;
  throw inputError(
      "max-size= is out of reach: with the fewest bits, a .pte packs the weights into " +
      packedText(least));
}

IntegerPlan planFourBits(const FourBitRequest& request, Quantization& quantization,
                         Rewriter& rewriter) {
  // A batch that does not fit is refused at once, even if it would never be run.
  if (request.hasInputs)
    std::ranges::for_each(request.calibration->batches(), [](const Batch& batch) { batch.load(); });
  return FourBitPlanner(request, quantization, rewriter).run();
}

}  // namespace pt2opt::precision
