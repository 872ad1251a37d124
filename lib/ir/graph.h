#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/argument.h"
#include "ir/metadata.h"
#include "ir/value.h"
#include "support/functional.h"

namespace pt2opt {

/// Hands out the ids of one program's values and nodes.
struct Ids {
  uint32_t values = 0;
  uint32_t nodes = 0;
};

/// How one return value of an operator maps onto a node's flat results.
struct Return {
  enum class Form { Absent, Single, List };

  Form form = Form::Single;
  size_t count = 1;
};

/// A call. There are no `getitem` nodes: every element of a tuple or list is a result.
class Node {
 public:
  Node(uint32_t id, Graph& graph) : id_(id), graph_(&graph) {}
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node() = default;

  /// Small and never reused within a program: an index for IdMap.
  uint32_t id() const { return id_; }
  Graph& graph() const { return *graph_; }
  /// Its own name, else that of its first result, else its operator.
  const std::string& name() const;

  /// As the file spells it: "torch.ops.aten.add.Tensor".
  const std::string& target() const { return target_; }
  /// The same in every dialect: "aten.add.Tensor", "higher_order.cond", "_operator.mul".
  const std::string& op() const { return op_; }
  /// op() without its overload: "aten.add".
  std::string_view family() const { return std::string_view(op_).substr(0, familyLength_); }
  /// Whether it calls a registered operator, rather than some Python function.
  bool callsOperator() const { return op_.size() != target_.size(); }
  /// The traits of its operator as a bit set, which the library reads through ir/traits.h.
  uint64_t traitBits() const { return traitBits_; }
  void setTarget(std::string target);

  const std::vector<NamedArgument>& arguments() const { return arguments_; }
  const Argument* argument(std::string_view name) const;
  /// The value passed as the first argument, if any.
  Value* self() const { return arguments_.empty() ? nullptr : arguments_[0].argument.value(); }
  /// The one way to add or replace arguments: afterwards their uses know this node as their user.
  void editArguments(FunctionRef<void(std::vector<NamedArgument>&)> edit);
  /// Visits each argument or list item that reads a value. It may be rewired or made a literal.
  void forEachSlot(FunctionRef<void(Argument&)> visit);
  void forEachOperand(FunctionRef<void(Value&)> visit) const;
  bool hasSubgraphs() const { return hasSubgraphs_; }
  std::vector<Graph*> subgraphs() const;

  const std::vector<std::unique_ptr<Value>>& results() const { return results_; }
  const std::vector<Return>& returns() const { return returns_; }
  /// The only result, if there is just one.
  Value* result() const { return results_.size() == 1 ? results_[0].get() : nullptr; }
  bool isUsed() const;
  void addReturn(Return::Form form, std::vector<std::unique_ptr<Value>> values);
  Value& addResult(std::string name, Type type);
  void eraseResult(size_t index);
  /// Changes how the results are grouped into return values. Their number has to stay the same.
  void regroupResults(std::vector<Return> returns) { returns_ = std::move(returns); }

  /// Empty in files from before PyTorch named nodes.
  std::string ownName;
  Metadata metadata;
  /// The qparams in `metadata`, parsed. They change what the call computes. Null for most calls.
  std::shared_ptr<const QuantAnnotation> quantization;
  Passthrough passthrough;

 private:
  friend class Graph;

  void adopt(Argument& argument);

  uint32_t id_;
  Graph* graph_;
  std::list<Node>::iterator place_;
  std::string target_;
  std::string op_;
  size_t familyLength_ = 0;
  uint64_t traitBits_ = 0;
  bool hasSubgraphs_ = false;
  std::vector<NamedArgument> arguments_;
  std::vector<std::unique_ptr<Value>> results_;
  std::vector<Return> returns_;
};

/// Calls in execution order. The order matters beyond the data flow, since no edge leads from an
/// in-place write to the later calls that read the same memory through another value.
class Graph {
 public:
  explicit Graph(Ids& ids) : ids_(&ids), exit_(ids.nodes++, *this) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() = default;

  Ids& ids() const { return *ids_; }
  /// The call that has this graph as an argument; null for the top graph.
  Node* owner() const { return owner_; }

  /// A value that is yet to become an input or a result.
  std::unique_ptr<Value> makeValue(std::string name, Type type = {}) const;

  const std::vector<std::unique_ptr<Value>>& inputs() const { return inputs_; }
  Value& addInput(std::unique_ptr<Value> input);
  void eraseInputsIf(FunctionRef<bool(const Value&)> doomed);
  /// Sorts the inputs by ascending `rank`. Those of equal rank keep their order.
  void sortInputsBy(FunctionRef<int(const Value&)> rank);

  std::list<Node>& nodes() { return nodes_; }
  const std::list<Node>& nodes() const { return nodes_; }
  Node& append() { return insertAt(nodes_.end()); }
  Node& insertBefore(const Node& next) {
    return insertAt(&next == &exit_ ? nodes_.end() : next.place_);
  }
  /// Moves all calls of `other` in front of `next`. They must not read the inputs of `other`.
  void takeCalls(Graph& other, const Node& next);
  /// Removes a call, whose results must be unused.
  void erase(Node& node) { nodes_.erase(node.place_); }

  /// A pseudo-call, not among nodes(), whose arguments are the graph's outputs.
  Node& exit() { return exit_; }
  const Node& exit() const { return exit_; }
  const std::vector<NamedArgument>& outputs() const { return exit_.arguments(); }

  /// Types recorded for names that the graph does not define.
  std::vector<std::pair<std::string, Type>> spareTypes;
  /// Whether to write the table `sym_float_values`. PyTorch 2.5 rejects even an empty one.
  bool hasFloatTable = true;
  Passthrough passthrough;

 private:
  friend class Node;

  Node& insertAt(std::list<Node>::iterator place);

  Ids* ids_;
  Node* owner_ = nullptr;
  std::vector<std::unique_ptr<Value>> inputs_;
  std::list<Node> nodes_;
  Node exit_;
};

inline bool isExit(const Node& node) { return &node == &node.graph().exit(); }

/// Visits `graph` and all graphs inside it, parents first.
void forEachGraph(Graph& graph, FunctionRef<void(Graph&)> visit);
void forEachGraph(const Graph& graph, FunctionRef<void(const Graph&)> visit);

/// Visits every call in execution order, a call before those in its subgraphs.
void forEachNode(Graph& graph, FunctionRef<void(Node&)> visit);
void forEachNode(const Graph& graph, FunctionRef<void(const Node&)> visit);

/// Visits the inputs and results of `graph` itself.
void forEachValue(const Graph& graph, FunctionRef<void(Value&)> visit);

/// A map from the values, or the nodes, of one program. A key that was never set gives `Mapped{}`.
template <class Key, class Mapped>
class IdMap {
 public:
  Mapped& operator[](const Key& key) {
    if (key.id() >= slots_.size()) slots_.resize(key.id() + 1);
    return slots_[key.id()].mapped;
  }

  const Mapped& get(const Key& key) const {
    return key.id() < slots_.size() ? slots_[key.id()].mapped : absent_;
  }

 private:
  /// A wrapper, because `std::vector<bool>` cannot hand out references.
  struct Slot {
    Mapped mapped{};
  };

  std::vector<Slot> slots_;
  Mapped absent_{};
};

}  // namespace pt2opt
