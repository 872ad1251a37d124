#include "precision/four_bits/sequential_rounder.h"

#include <algorithm>
#include <ranges>

#include "calibrate/calibration.h"
#include "calibrate/row_sampler.h"
#include "precision/four_bits/layer_fit.h"
#include "precision/four_bits/transform_choice.h"
#include "run/numbers.h"

namespace pt2opt::precision {
namespace {

/// What the result of a layer is added to, if that is all that becomes of it; else null.
const Value* residualOf(const WeightUse& use) {
  constexpr int kMostSteps = 4;
  const Value* result = use.last().result();
  for (int step = 0; step < kMostSteps; ++step) {
    const Node* user = result->soleUser();
    if (user == nullptr || user->result() == nullptr) return nullptr;
    if (nameOutOfPlace(*user) == "add" && user->passed("alpha").number().value_or(1) == 1)
      return user->self() == result ? user->passed("other").value() : user->self();
    if (!has(*user, Trait::Regroups, Trait::Reshapes, Trait::Copies, Trait::Dropout))
      return nullptr;
    result = user->result();
  }
  return nullptr;
}

}  // namespace

Roundings RoundedModel::roundings() const {
  Roundings all;
  for (const RoundedWeight& weight : weights)
    all.push_back(weight.rounded.integers.hasValues() ? &weight : nullptr);
  return all;
}

SequentialRounder::SequentialRounder(const IntegerLayers& integers, int64_t group,
                                     std::vector<Batch> batches, Simulation& simulation,
                                     Rewriter& rewriter)
    : integers_(integers),
      group_(group),
      batches_(std::move(batches)),
      simulation_(simulation),
      rewriter_(rewriter) {
  for (size_t set = 0; set < simulation.sets().size(); ++set) samples_[set] = std::nullopt;
  if (batches_.empty()) return;
  for (const Stages::Stage& stage : simulation.runner().stages().all | std::views::drop(1))
    samples_.erase(stage.group);
  if (!samples_.empty()) sampleInputsOutsideStages();
}

void SequentialRounder::sampleInputsOutsideStages() {
  constexpr uint64_t kRows = 1024;
  const auto forEachUse = [&](size_t set, FunctionRef<void(const WeightUse&)> visit) {
    for (const size_t weight : simulation_.sets()[set]) {
      for (const size_t layer : integers_.weights[weight].layers)
        visit(integers_.layers[layer].use);
    }
  };
  RowSampler sampler(backend_, kRows);
  for (const size_t set : std::views::keys(samples_))
    forEachUse(set, [&](const WeightUse& use) { sampler.watch(use.layer, use.input()); });
  Calibration::on(batches_, rewriter_).run({&sampler});
  for (auto& [set, sample] : samples_) {
    std::vector<float> rows;
    forEachUse(set, [&](const WeightUse& use) {
      std::ranges::copy(sampler.take(use.input()), std::back_inserter(rows));
    });
    sample = {matrixOf(rows, integers_.firstUseOf(simulation_.sets()[set].front()).columns())};
  }
}

RoundedModel SequentialRounder::eachAlone(const Choices& widths) {
  const size_t third = (batches_.size() + 2) / 3;
  return round(widths, std::span(batches_).first(third), false);
}

RoundedModel SequentialRounder::round(const Choices& widths, std::span<const Batch> batches,
                                      bool fits) {
  RoundedModel model{integers_.weights};
  for (size_t weight = 0; weight < widths.size(); ++weight) {
    const WeightUse& use = integers_.firstUseOf(weight);
    if (!use.isLookup() || widths[weight] == kFloats) continue;
    RoundedWeight& table = model.weights[weight];
    table.grid = {8, use.columns()};
    table.adopt(roundToGrid(use.matrix, table.grid, *table.transform, nullptr, {},
                            rewriter_.spill(), backend_),
                false, use, rewriter_.spill());
  }
  const std::vector<std::vector<size_t>>& sets = simulation_.sets();
  size_t done = 0;
  for (const auto& [set, sample] : samples_) {
    rewriter_.listener().progress("round", done++, sets.size());
    roundSet(sets[set], sample ? std::optional(std::pair(*sample, *sample)) : std::nullopt, nullptr,
             widths, model);
  }

  StagedRunner& runner = simulation_.runner();
  Simulation::Run inFloats = StagedRunner::start(batches);
  Simulation::Run rounded = inFloats;
  const auto lookUp = [&](const Value& value) -> std::optional<std::pair<Datum, Datum>> {
    const std::optional<Datum> exact = runner.rowsOf(inFloats.frames, value);
    const std::optional<Datum> fed = fits ? runner.rowsOf(rounded.frames, value) : exact;
    if (!exact || !fed) return std::nullopt;
    // Rounding may change a size that depends on data, and then the rows do not pair up.
    const bool pairUp = exact->asTensor().geometry.sizes == fed->asTensor().geometry.sizes;
    return std::pair(pairUp ? *exact : *fed, *fed);
  };
  const Both rowsOf = lookUp;
  while (done < sets.size()) {
    rewriter_.listener().progress("round", done++, sets.size());
    simulation_.advance(inFloats, simulation_.inFloats());
    if (fits) simulation_.advance(rounded, model.roundings());
    const Stages::Stage& next = runner.stages().all[inFloats.stage];
    roundSet(sets[next.group], rowsOf(*next.layers.front().input()), fits ? &rowsOf : nullptr,
             widths, model);
  }
  rewriter_.listener().progress("round", done, done);
  model.batchesUsed = inFloats.frames.size();
  return model;
}

void SequentialRounder::roundSet(const std::vector<size_t>& set,
                                 const std::optional<std::pair<Datum, Datum>>& inputs,
                                 const Both* rowsOf, const Choices& widths, RoundedModel& model) {
  std::vector<size_t> weights;
  std::vector<Tensor> matrices;
  size_t narrowest = kFloats;
  for (const size_t weight : set) {
    if (widths[weight] == kFloats) continue;
    weights.push_back(weight);
    matrices.push_back(integers_.firstUseOf(weight).matrix);
    narrowest = std::min(narrowest, widths[weight]);
  }
  if (weights.empty()) return;
  const auto gridOf = [&](size_t width) {
    return width == kFourBits ? Grid{4, group_} : Grid{8, columnsOf(matrices.front())};
  };
  constexpr int64_t kSampleRows = 64;
  const WeightSummary summary = WeightSummary::of(matrices, kSampleRows, backend_);
  std::optional<LayerFit> fit;
  const int64_t rows = inputs ? inputs->first.asTensor().geometry.sizes[0] : 0;
  if (rows > 0 && isFinite(inputs->first) && isFinite(inputs->second))
    fit.emplace(inputs->first, inputs->second, summary, gridOf(narrowest), backend_);
  const Sensitivity* sensitivity = fit ? fit->sensitivity() : nullptr;
  const auto transform = std::make_shared<InputTransform>(
      sensitivity != nullptr ? fit->transform()
                             : transformFor({}, summary, gridOf(narrowest), backend_));

  Spill& spill = rewriter_.spill();
  for (const size_t index : weights) {
    const WeightUse& use = integers_.firstUseOf(index);
    RoundedWeight& weight = model.weights[index];
    weight.transform = transform;
    weight.grid = gridOf(widths[index]);
    if (sensitivity == nullptr && inputs) model.uncalibrated.push_back(use.stored->spec()->fqn);
    const bool fits = sensitivity != nullptr && rowsOf != nullptr;
    const std::optional<Datum> drift = fits ? driftOf(index, rows, *rowsOf) : std::nullopt;
    const auto fitted = [&](int64_t first, const Tensor& slab) {
      if (!drift) return fit->fitted(slab, std::nullopt);
      return fit->fitted(slab,
                         backend_.apply("aten.narrow", {*drift, 1, first, slab.geometry.sizes[0]}));
    };
    weight.adopt(
        fits ? roundToGrid(use.matrix, weight.grid, fitted, sensitivity, spill, backend_)
             : roundToGrid(use.matrix, weight.grid, *transform, sensitivity, {}, spill, backend_),
        sensitivity != nullptr, use, spill);
  }
}

/// What the residual to which the weight's layer adds is off by, in the rounded model.
std::optional<Datum> SequentialRounder::driftOf(size_t weight, int64_t rows, Both rowsOf) const {
  const WeightUse& use = integers_.firstUseOf(weight);
  const Value* residual = integers_.weights[weight].layers.size() == 1 ? residualOf(use) : nullptr;
  const auto both = residual != nullptr ? rowsOf(*residual) : std::nullopt;
  if (!both || both->first.asTensor().geometry.sizes != Dims{rows, use.rows()} ||
      both->first.asTensor().dtype != DType::Float32)
    return std::nullopt;
  Datum drift = backend_.apply("aten.sub.Tensor", {both->first, both->second});
  return isFinite(drift) ? std::optional(std::move(drift)) : std::nullopt;
}

bool SequentialRounder::isFinite(const Datum& rows) const {
  return std::isfinite(floatsIn(backend_.apply("aten.sum", {rows}), backend_).front());
}

}  // namespace pt2opt::precision
