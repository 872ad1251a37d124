#pragma once

#include "precision/integer/quantization.h"

namespace pt2opt::precision {

/// Estimates what choices cost on the target, without a run: the time of a call plus the size of
/// the weights, each as a share of what it is in floats.
///
/// Time is FLOPs, which are cheaper in int8, and bytes moved, which counts each conversion. A split
/// of the delegate has no price, since no choice causes one: whatever the target would not take in
/// int8 is never offered.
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

  const Quantization& quantization_;
  std::vector<LayerSizes> sizes_;
  /// How many calls read each activation.
  std::vector<double> readers_;
  Totals inFloats_;
};

}  // namespace pt2opt::precision
