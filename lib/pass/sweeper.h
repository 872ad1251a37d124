#pragma once

#include <unordered_set>

#include "ir/symbolic/symbols.h"
#include "pass/rewriter.h"

namespace pt2opt {

/// The end of every pass: removes what it discarded or orphaned, trims storages, and withdraws
/// metadata that has become untrue.
class Sweeper {
 public:
  explicit Sweeper(Rewriter& rewriter)
      : rewriter_(rewriter), pending_(rewriter.pending_), program_(rewriter.session_.program) {}

  void sweep();

 private:
  /// Whether the value is unused, and either this pass made it so or the pass wants all unused
  /// values gone.
  bool isAbandoned(const Value& value) const;
  bool isDiscarded(const Node& node) const { return pending_.discarded.contains(node.id()); }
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
  PendingEdits& pending_;
  Program& program_;
  SymbolUses symbols_{program_};
  /// The remarks on the erased calls, from the last call to the first.
  std::vector<Remark> remarks_;
  /// The storages that gained or lost a tensor, and so may need trimming.
  std::unordered_set<StoragePtr> touched_;
};

}  // namespace pt2opt
