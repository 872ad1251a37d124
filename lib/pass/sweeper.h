#pragma once

#include <unordered_set>

#include "ir/symbols.h"
#include "pass/rewriter.h"

namespace pt2opt {

/// The end of every pass: removes what it discarded or orphaned, trims storages, and withdraws
/// metadata that has become untrue.
class Sweeper {
 public:
  explicit Sweeper(Rewriter& rewriter) : rewriter_(rewriter), program_(rewriter.program()) {}

  void sweep();

 private:
  bool isAbandoned(const Value& value) const;
  bool isDiscarded(const Node& node) const { return rewriter_.discarded_.contains(node.id()); }
  bool isDiscarded(const Value& value) const;
  bool isPure(const Node& node);
  bool mayErase(const Node& node);
  void sweep(Graph& graph);
  void sweepBodies(Node& node, const HigherOrderCall& call);
  void eraseRegionResults(Node& region, Graph& body);
  Value* valueThatStays(const Graph& body);
  void erase(Node& node);
  void sweepTokens();
  void sweepTensors();
  void trimStorages();

  Rewriter& rewriter_;
  Program& program_;
  SymbolCensus symbols_{program_};
  /// On the erased calls, from the last to the first.
  std::vector<Remark> remarks_;
  /// Those that gained or lost a tensor.
  std::unordered_set<StoragePtr> touched_;
};

}  // namespace pt2opt
