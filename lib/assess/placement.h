#pragma once

#include "assess/dataflow.h"
#include "assess/partitioning.h"
#include "ir/ops/layer.h"
#include "target/facts.h"
#include "target/target.h"

namespace pt2opt {

/// For each call that lowering keeps: whether it runs on a target of ExecuTorch, and where.
///
/// The table of facts knows single calls. The delegate also takes two patterns of several, which
/// are found here: a decomposed linear layer, and a layer with the calls that convert its integers.
/// For a delegate that takes only integers, partitioning.h tells its calls, and the table all
/// others.
class Placement {
 public:
  Placement(const Dataflow& dataflow, const Target& target);

  const Dataflow& dataflow() const { return dataflow_; }
  const Target& target() const { return target_; }
  const Fact& factOn(const Node& call) const { return facts_.get(call); }
  /// Whether it is a stored tensor once lowering has removed the calls that do nothing.
  bool isStored(Value& value) const;
  /// Whether the delegate computes the layer in integers.
  bool isIntegerLayer(const Node& call) const { return isIntegerLayer_.get(call); }
  /// Only for a delegate that takes nothing but integers.
  Partitioning partitioningOf(const Node& call) const { return partitioning_.get(call); }
  /// The weight and the bias of a layer, if they are constant but computed anew in each call.
  std::vector<Value*> computedWeightsOf(const Node& call) const;
  /// The most pieces of the delegate on one way through the program.
  int pieces() const { return pieces_; }

 private:
  void findWholeLinearLayers();
  void findIntegerLayers();
  Fact lookUp(Node& call) const;
  void countPieces();

  const Dataflow& dataflow_;
  const Target& target_;
  IdMap<Node, Fact> facts_;
  /// The calls that are delegated as part of a pattern.
  IdMap<Node, bool> isInPattern_;
  IdMap<Node, bool> isIntegerLayer_;
  IdMap<Node, Partitioning> partitioning_;
  IdMap<Value, bool> isStored_;
  int pieces_ = 0;
};

/// The call with this trait that gives `value`, behind the views and the transpose of a decomposed
/// layer; null if there is none.
Node* conversionBehind(Value* value, Trait conversion);

}  // namespace pt2opt
