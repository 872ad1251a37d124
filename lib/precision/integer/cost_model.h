#pragma once

#include "precision/integer/quantization.h"

namespace pt2opt::precision {

/// Estimates what choices cost on the target, without a run: the time of a call plus the size of
/// the weights, each as a share of what it is in floats.
///
/// Time is FLOPs, which are cheaper in int8, and bytes moved, which counts each conversion.
///
/// No choice splits a delegate that takes floats too. Any other is left by each call in floats,
/// which therefore counts as much as all of the program in floats. So int16 always comes first. It
/// comes last for a result, whose dtype firmware relies on.
class CostModel {
 public:
  CostModel(const Program& program, const Quantization& quantization);

  double costOf(const Choices& choices, const ActivationGraph::Assignment& assignment) const;

 private:
  struct LayerSizes {
    double flops;
    double weights;
    double inputs;
    double results;
  };

  struct Totals {
    double time = 0;
    double bytes = 0;
  };

  Totals totalsOf(const Choices& choices, const ActivationGraph::Assignment& assignment) const;
  double bytesMovedBetweenLayers(const ActivationGraph::Assignment& assignment) const;
  double penaltyFor(const ActivationGraph::Assignment& assignment) const;

  const Quantization& quantization_;
  std::vector<LayerSizes> sizes_;
  /// How many calls read each activation.
  std::vector<double> readers_;
  std::vector<bool> isResult_;
  Totals inFloats_;
};

}  // namespace pt2opt::precision
