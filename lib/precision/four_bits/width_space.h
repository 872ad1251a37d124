#pragma once

#include <map>

#include "precision/four_bits/judge.h"
#include "precision/four_bits/sequential_rounder.h"

namespace pt2opt::precision {

/// The choice of 4 bits, 8 bits or floats for each weight, at the cost of its bytes in a `.pte`.
///
/// The sensitivities come from weights that are rounded each alone. A score has to fit all of them
/// anew, since each has made up for the errors of those before it.
class WidthSpace final : public SearchSpace {
 public:
  /// No weight gets wider than `widest`.
  WidthSpace(const IntegerLayers& integers, const PackedSize& size, size_t widest,
             SequentialRounder& rounder, RoundingJudge& judge)
      : integers_(integers), size_(size), widest_(widest), rounder_(rounder), judge_(judge) {}

  Estimate estimateOf(const Choices& widths) const override;
  void avoid(size_t rounding, Choices& widths) const override;
  double sensitivityOf(size_t first, size_t end) override;
  Score scoreOf(const Choices& widths) override;

  /// For widths that have been scored.
  RoundedModel take(const Choices& widths) { return std::move(models_.at(widths)); }

 private:
  void measureSensitivities();

  const IntegerLayers& integers_;
  const PackedSize& size_;
  size_t widest_;
  SequentialRounder& rounder_;
  RoundingJudge& judge_;
  /// For each weight, that of its rounding to 4 bits and then that to 8. Empty until one is needed.
  std::vector<double> sensitivities_;
  std::map<Choices, RoundedModel> models_;
};

}  // namespace pt2opt::precision
