#pragma once

#include <vector>

#include "calibrate/search.h"
#include "measure/example.h"
#include "precision/integer/integer_layers.h"

namespace pt2opt::precision {

/// The part of a program that may be in static int8: operations, and the activations between them.
///
/// Choices have an entry for each layer, and then one for each operation. That of a layer is an
/// Arithmetic. Any other operation stays in floats if its entry is not 0, and else follows its
/// neighbours: it is in int8 where it gets int8 and a later layer wants int8.
class ActivationGraph {
 public:
  struct Activation {
    const Value* value;
    double elements = 0;
    /// Under `io=convert`, the caller gives or takes it in int8.
    bool isInt8Input = false;
    bool isInt8Output = false;
    /// Indexes of operations.
    std::optional<size_t> producer = std::nullopt;
    std::vector<size_t> readers = {};
  };

  /// A call, with any activation function that it takes in.
  struct Operation {
    bool isLayer() const { return description.kind == StaticFormat::Kind::Layer; }

    StaticFormat::Call description;
    /// The call that reads the inputs.
    const Node* reader;
    std::vector<size_t> inputs;
    size_t result;
    /// Its entry in Choices.
    size_t choice;
    bool mayBeInt8;
  };

  /// What follows from some choices.
  struct Assignment {
    /// For each operation.
    std::vector<bool> isInt8;
    /// For each activation: whether it exists in int8, and whether it exists only so.
    std::vector<bool> isQuantized;
    std::vector<bool> isOnlyInt8;
  };

  /// It is empty unless the scheme is static. A layer whose activations cannot be in int8 is told
  /// so.
  ActivationGraph(Rewriter& rewriter, const Scheme& scheme, std::vector<IntegerLayer>& layers);

  /// Leaves in floats all that touches an activation for which calibration has found no range, and
  /// each layer whose weight another needs in floats.
  void dropUncalibrated(const HistogramObserver& histograms, std::vector<IntegerLayer>& layers);

  Choices mostQuantized() const { return Choices(layerCount_ + operations.size()); }
  Assignment assign(const Choices& choices) const;
  /// Whether an operation is to be in int8, or may end up so without harm.
  bool runsInInt8(size_t index, const Assignment& assignment) const;
  /// For each activation: whether its producer is to stay in floats, but the target may compute it
  /// in int8 if a quantize reads it.
  std::vector<bool> wouldPullProducerIntoInt8(const Assignment& assignment) const;
  /// The quantized activations, in sets that need one scale. The sets and their members are in the
  /// order of the graph.
  std::vector<std::vector<size_t>> setsOfOneScale(const Assignment& assignment) const;

  std::vector<Activation> activations;
  /// In the order of the graph.
  std::vector<Operation> operations;

 private:
  Obstacle whyNotInt8(const std::vector<const Value*>& inputs, const Value& result) const;
  void add(Operation operation, const std::vector<const Value*>& inputs, const Value& result);
  void addCall(const Node& call, const StaticFormat::Call& description, const Scheme& scheme);
  void addInterface(const Program& program, const Scheme& scheme);
  size_t indexOf(const Value& value);

  const Analysis& analysis_;
  Example example_;
  size_t layerCount_;
  IdMap<Value, std::optional<size_t>> indexes_;
};

}  // namespace pt2opt::precision
