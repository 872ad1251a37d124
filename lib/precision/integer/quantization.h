#pragma once

#include <map>

#include "calibrate/calibration.h"
#include "precision/integer/activation_graph.h"
#include "precision/integer/activation_range.h"

namespace pt2opt::precision {

/// All that is to be rounded, and how. It refers to the program before it is quantized.
struct IntegerPlan {
  struct Activation {
    const Value* value;
    QParams qparams;
    /// The calls in int8 that read it.
    std::vector<const Node*> int8Readers;
    /// Whether all others, which are in floats, read it rounded too.
    bool isOnlyInt8 = false;
    /// Whether the caller is to give or take it in int8.
    bool isPort = false;
    /// Its producer is to stay in floats, but a dequantize gives or reaches its operands.
    bool wouldPullProducerIntoInt8 = false;
    /// Whether it comes from an activation function that the call in int8 before that takes in.
    bool endsFusedCall = false;
    /// Set for a constant, which is stored as integers.
    const ActivationGraph::Activation* constant = nullptr;
  };

  /// One for each of IntegerLayers::layers.
  std::vector<Arithmetic> layers;
  std::vector<Activation> activations = {};
  bool correctsBiases = true;
};

/// A program, made ready to be quantized in any way that a search may choose: its layers are found,
/// its activations observed and its weights rounded. The program itself is not changed.
class Quantization {
 public:
  /// It finds the layers, and gives all that it does not take a remark.
  Quantization(Rewriter& rewriter, const Scheme& scheme);

  /// For 8 bits. A static scheme needs a `calibration`, and for any other it may be null.
  void prepare(Calibration* calibration);
  /// For 4 bits, whose weights are rounded one after the other.
  void adopt(std::vector<RoundedWeight> weights) { integers_.weights = std::move(weights); }

  const Scheme& scheme() const { return scheme_; }
  const std::vector<IntegerLayer>& layers() const { return integers_.layers; }
  const std::vector<RoundedWeight>& weights() const { return integers_.weights; }
  const IntegerLayers& integers() const { return integers_; }
  const ActivationGraph& graph() const { return graph_; }

  Arithmetic arithmeticOf(size_t layer, const Choices& choices) const {
    return layers()[layer].nearest(static_cast<Arithmetic>(choices[layer]));
  }
  IntegerPlan planFor(const Choices& choices);

 private:
  const QParams& rangeOf(const std::vector<size_t>& origins);
  double leastScaleAfterTable(size_t operation, double operandScale);
  void meetDemandsOnScales(const ActivationGraph::Assignment& assignment,
                           const std::vector<double*>& scales);

  Rewriter& rewriter_;
  const Scheme& scheme_;
  IntegerLayers integers_;
  ActivationGraph graph_;
  HistogramObserver histograms_;
  /// By the activations whose elements it has to hold.
  std::map<std::vector<size_t>, QParams> ranges_;
  /// By the operation, and the scale of its operand.
  std::map<std::pair<size_t, double>, double> scalesAfterTables_;
};

}  // namespace pt2opt::precision
