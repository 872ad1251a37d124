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
#include "ir/ops/op_info.h"
#include "ir/value.h"
#include "support/functional.h"

/// Nothing here changes a graph. That takes ir/mutation.h, which few folders may include.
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

  /// Empty in files from before PyTorch named nodes.
  const std::string& ownName() const { return ownName_; }

  /// All that is known of its operator. The next four are shorthands for parts of it.
  const OpInfo& info() const { return *info_; }
  const std::string& target() const { return info_->target; }
  const std::string& op() const { return info_->op; }
  std::string_view family() const { return info_->family; }
  bool callsOperator() const { return info_->isOperator; }

  const std::vector<NamedArgument>& arguments() const { return arguments_; }
  /// Null if the call leaves the parameter out.
  const Argument* argument(std::string_view name) const;
  /// The same, for asking what the argument is without testing for null first.
  ArgumentView passed(std::string_view name) const { return ArgumentView(argument(name)); }
  /// The value passed as the first argument, if any.
  Value* self() const { return arguments_.empty() ? nullptr : arguments_[0].argument.value(); }
  void forEachOperand(FunctionRef<void(Value&)> visit) const;
  bool hasSubgraphs() const { return hasSubgraphs_; }
  std::vector<Graph*> subgraphs() const;

  const std::vector<std::unique_ptr<Value>>& results() const { return results_; }
  const std::vector<Return>& returns() const { return returns_; }
  /// The only result, if there is just one.
  Value* result() const { return results_.size() == 1 ? results_[0].get() : nullptr; }
  bool isUsed() const;
  const Metadata& metadata() const { return metadata_; }
  /// The qparams in metadata(), parsed. They change what the call computes. Null for most calls.
  const QuantAnnotation* quantization() const { return quantization_.get(); }
  const Passthrough& passthrough() const { return passthrough_; }

 private:
  friend class MutableGraph;
  friend class MutableNode;

  uint32_t id_;
  Graph* graph_;
  std::list<Node>::iterator place_;
  const OpInfo* info_ = &OpInfo::none();
  std::string ownName_;
  Metadata metadata_;
  std::shared_ptr<const QuantAnnotation> quantization_;
  Passthrough passthrough_;
  bool hasSubgraphs_ = false;
  std::vector<NamedArgument> arguments_;
  std::vector<std::unique_ptr<Value>> results_;
  std::vector<Return> returns_;
};

/// The calls of a graph, without the means to add or erase one.
class NodeRange {
 public:
  explicit NodeRange(std::list<Node>& nodes) : nodes_(nodes) {}

  auto begin() const { return nodes_.begin(); }
  auto end() const { return nodes_.end(); }
  Node& front() const { return nodes_.front(); }
  Node& back() const { return nodes_.back(); }
  size_t size() const { return nodes_.size(); }
  bool empty() const { return nodes_.empty(); }

 private:
  std::list<Node>& nodes_;
};

/// Calls in execution order. The order matters beyond the data flow, since no edge leads from an
/// in-place write to the later calls that read the same memory through another value.
class Graph {
 public:
  using SpareTypes = std::vector<std::pair<std::string, Type>>;

  explicit Graph(Ids& ids) : ids_(&ids), exit_(ids.nodes++, *this) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() = default;

  Ids& ids() const { return *ids_; }
  /// The call that has this graph as an argument; null for the top graph.
  Node* owner() const { return owner_; }

  const std::vector<std::unique_ptr<Value>>& inputs() const { return inputs_; }

  NodeRange nodes() { return NodeRange(nodes_); }
  const std::list<Node>& nodes() const { return nodes_; }

  /// A pseudo-call, not among nodes(), whose arguments are the graph's outputs.
  Node& exit() { return exit_; }
  const Node& exit() const { return exit_; }
  const std::vector<NamedArgument>& outputs() const { return exit_.arguments(); }

  /// Types recorded for names that the graph does not define.
  const SpareTypes& spareTypes() const { return spareTypes_; }
  /// Whether to write the table `sym_float_values`. PyTorch 2.5 rejects even an empty one.
  bool hasFloatTable() const { return hasFloatTable_; }
  const Passthrough& passthrough() const { return passthrough_; }

 private:
  friend class MutableGraph;
  friend class MutableNode;

  Ids* ids_;
  Node* owner_ = nullptr;
  std::vector<std::unique_ptr<Value>> inputs_;
  std::list<Node> nodes_;
  Node exit_;
  SpareTypes spareTypes_;
  bool hasFloatTable_ = true;
  Passthrough passthrough_;
};

/// Whether the call's operator has any of these traits.
template <class... Traits>
bool has(const Node& node, Traits... traits) {
  return (node.info().has(traits) || ...);
}

/// See OpInfo.
inline std::string_view atenName(const Node& node) { return node.info().atenName; }
inline std::string_view viewName(const Node& node) { return node.info().viewName; }
inline std::string_view nameOutOfPlace(const Node& node) { return node.info().nameOutOfPlace; }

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
