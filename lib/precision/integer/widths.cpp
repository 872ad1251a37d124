// Which activations of an ActivationGraph may be in int16, and at which scales.

#include <algorithm>
#include <array>

#include "precision/integer/activation_graph.h"
#include "support/disjoint_sets.h"

namespace pt2opt::precision {

QParams ActivationGraph::int16RangeOf(const std::vector<size_t>& set,
                                      const HistogramObserver& histograms) const {
  std::vector<const Histogram*> members;
  bool feedsTable = false;
  for (const size_t member : set) {
    members.push_back(&histograms.of(*activations[member].value));
    feedsTable |= std::ranges::any_of(activations[member].readers,
                                      [&](size_t reader) { return operations[reader].isTable(); });
  }
  return feedsTable ? rangeOfTable(members) : rangeInInt16(members);
}

double ActivationGraph::leastScaleAfterTable(const Operation& table, double operandScale,
                                             const HistogramObserver& histograms,
                                             Backend& backend) const {
  const Histogram& operand = histograms.of(*activations[table.inputs.front()].value);
  return 2 * errorOfTable(*table.reader, operand, operandScale, backend);
}

std::vector<size_t> ActivationGraph::activationsThatNeedInt8(const HistogramObserver& histograms,
                                                             Backend& backend) const {
  std::vector<size_t> found;
  for (size_t i = 0; i < activations.size(); ++i) {
    if (activations[i].isInt8Input || activations[i].isInt8Output) found.push_back(i);
  }
  // No chip is to lose a call by int16.
  const auto limitOn = scheme_.target.staticFormat->limitOn;
  for (const Operation& operation : operations) {
    if (!operation.mayBeInt8 || !limitOn(*operation.reader, DType::Int16) ||
        limitOn(*operation.reader, DType::Int8))
      continue;
    found.insert(found.end(), operation.inputs.begin(), operation.inputs.end());
    found.push_back(operation.result);
  }
  // A table for int8 has an entry for each integer, and so may well be the finer one.
  for (const std::vector<size_t>& set : setsOfOneScale(assign(mostQuantized()))) {
    const double operandScale = int16RangeOf(set, histograms).scale;
    for (const size_t member : set) {
      for (const size_t reader : activations[member].readers) {
        const Operation& table = operations[reader];
        if (!table.isTable()) continue;
        const std::array results = {&histograms.of(*activations[table.result].value)};
        if (leastScaleAfterTable(table, operandScale, histograms, backend) >
            rangeOfAll(results, 1).scale)
          found.push_back(member);
      }
    }
  }
  return found;
}

void ActivationGraph::offerInt16(const HistogramObserver& histograms, Backend& backend) {
  if (!scheme_.isStatic || !scheme_.target.staticFormat->hasInt16) return;
  DisjointSets widths(activations.size());
  for (const Operation& operation : operations) {
    using enum StaticFormat::Kind;
    const StaticFormat::Kind kind = operation.description.kind;
    if (!operation.mayBeInt8 || (kind != Sums && kind != SharesScale && kind != LooksUp)) continue;
    for (const size_t input : operation.inputs)
      widths.join(input, kind == Sums ? operation.inputs.front() : operation.result);
  }
  std::vector<bool> needsInt8(activations.size());
  for (const size_t activation : activationsThatNeedInt8(histograms, backend))
    needsInt8[widths.rootOf(activation)] = true;
  for (size_t i = 0; i < activations.size(); ++i) {
    if (!needsInt8[widths.rootOf(i)])
      activations[i].widthChoice = layerCount_ + operations.size() + widths.rootOf(i);
  }
}

}  // namespace pt2opt::precision
