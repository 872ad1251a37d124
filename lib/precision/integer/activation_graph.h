#pragma once

#include <map>
#include <set>
#include <vector>

#include "calibrate/search.h"
#include "match/constants.h"
#include "measure/example.h"
#include "precision/integer/activation_range.h"
#include "precision/integer/integer_layers.h"

namespace pt2opt::precision {

/// The part of a program that may be in static int8: operations, and the activations between them.
///
/// Choices have an entry for each layer, then one for each operation, and one for each activation.
/// That of a layer is an Arithmetic. Any other operation stays in floats if its entry is not 0, and
/// else follows its neighbours, as assign() says. An activation is in int16 if its `widthChoice` is
/// not 0. Names such as `isInt8` then go for that too.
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
    /// The elements of a constant, and the stored tensors that they come from.
    std::optional<Tensor> constant = std::nullopt;
    Sources sources = {};
    /// An entry in Choices, which all share that need one dtype. Nothing if it has to be int8.
    std::optional<size_t> widthChoice = std::nullopt;
  };

  /// A call, with any activation function that it takes in.
  struct Operation {
    bool isLayer() const { return description.kind == StaticFormat::Kind::Layer; }
    bool isTable() const { return description.kind == StaticFormat::Kind::LooksUp; }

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
    std::vector<bool> isInt16;
  };

  /// It is empty unless the scheme is static. A layer whose activations cannot be in int8 is told
  /// so.
  ActivationGraph(Rewriter& rewriter, const Scheme& scheme, std::vector<IntegerLayer>& layers);

  /// Leaves in floats all that touches an activation for which calibration has found no range, and
  /// each layer whose weight another needs in floats.
  void dropUncalibrated(const HistogramObserver& histograms, std::vector<IntegerLayer>& layers);
  /// The range that a set of activations with one scale gets in int16.
  QParams int16RangeOf(const std::vector<size_t>& set, const HistogramObserver& histograms) const;
  /// PyTorch's simulation computes the function of a table, and not its straight pieces. So their
  /// error has to stay below half a step of the result, or a check would pass what a chip fails.
  double leastScaleAfterTable(const Operation& table, double operandScale,
                              const HistogramObserver& histograms, Backend& backend) const;
  /// Finds the activations that may be in int16, if the target has that.
  void offerInt16(const HistogramObserver& histograms, Backend& backend);

  /// Whether the caller gets it or a view of it, on the memory of an input or of another result.
  bool sharesMemory(const Value& result) const;

  Choices mostQuantized() const;
  /// The same choices, with int16 for all activations that may have it.
  Choices inInt16(Choices choices) const;
  /// Where the target takes floats too, an operation is in int8 if it gets int8 and a later layer
  /// wants int8. Elsewhere it is enough that calls in int8 connect it to a layer.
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
  Obstacle whyNotQuantized(const Value& value) const;
  bool isReturnedWithView(const Value& value) const;
  Obstacle whyNotInt8(const std::vector<const Value*>& inputs, const Value& result) const;
  void add(Operation operation, const std::vector<const Value*>& inputs, const Value& result);
  void addCall(const Node& call, const StaticFormat::Call& description, Rewriter& rewriter);
  bool takesAsConstant(const Value& value, Rewriter& rewriter);
  void addInterface(const Program& program);
  size_t indexOf(const Value& value);
  std::vector<size_t> activationsThatNeedInt8(const HistogramObserver& histograms,
                                              Backend& backend) const;
  void assignWhereItPays(const std::vector<bool>& isAllowed, Assignment& assignment) const;
  void assignAroundLayers(const std::vector<bool>& isAllowed, Assignment& assignment) const;

  const Scheme& scheme_;
  const Analysis& analysis_;
  match::Constants constants_;
  Example example_;
  size_t layerCount_;
  IdMap<Value, std::optional<size_t>> indexes_;
  std::map<Analysis::AliasSet, std::set<const Value*>> returned_;
};

}  // namespace pt2opt::precision
