#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/program.h"

/// The only way to change a graph: `mutate(node).setTarget(...)`.
///
/// Nothing here checks or records an edit. So only the readers of files and lib/pass may include
/// this header, which cmake/Layers.cmake enforces. A pass goes through its Rewriter.
namespace pt2opt {

class MutableValue {
 public:
  explicit MutableValue(Value& value)
      : name(value.name_), type(value.type_), spec(value.spec_), value_(value) {}

  /// Marks it as pinned, and returns a use without a user for whoever refers to it by name.
  Use pin();
  /// Recomputes Value::isPinned(), after uses by name have been added or removed.
  void renewPin();
  void replaceUsesWith(Value& other);

  std::string& name;
  Type& type;
  std::unique_ptr<InputSpec>& spec;

 private:
  Value& value_;
};

class MutableNode {
 public:
  explicit MutableNode(Node& node)
      : ownName(node.ownName_),
        metadata(node.metadata_),
        quantization(node.quantization_),
        passthrough(node.passthrough_),
        node_(node) {}

  Node& node() const { return node_; }

  void setTarget(std::string_view target) { node_.info_ = &OpInfo::of(target); }
  /// The one way to add or replace arguments: afterwards their uses know the node as their user.
  void editArguments(FunctionRef<void(std::vector<NamedArgument>&)> edit);

  void addReturn(Return::Form form, std::vector<std::unique_ptr<Value>> values);
  Value& addResult(std::string name, Type type);
  void eraseResult(size_t index);
  /// Changes how the results are grouped into return values. Their number has to stay the same.
  void regroupResults(std::vector<Return> returns) { node_.returns_ = std::move(returns); }

  std::string& ownName;
  Metadata& metadata;
  std::shared_ptr<const QuantAnnotation>& quantization;
  Passthrough& passthrough;

 private:
  void adopt(Argument& argument);

  Node& node_;
};

class MutableGraph {
 public:
  explicit MutableGraph(Graph& graph)
      : spareTypes(graph.spareTypes_),
        hasFloatTable(graph.hasFloatTable_),
        passthrough(graph.passthrough_),
        graph_(graph) {}

  /// A value that is yet to become an input or a result.
  std::unique_ptr<Value> makeValue(std::string name, Type type = {}) const;
  Value& addInput(std::unique_ptr<Value> input);
  Value& addInput(std::string name, Type type) {
    return addInput(makeValue(std::move(name), std::move(type)));
  }
  void eraseInputsIf(FunctionRef<bool(const Value&)> doomed);
  /// Sorts the inputs by ascending `rank`. Those of equal rank keep their order.
  void sortInputsBy(FunctionRef<int(const Value&)> rank);

  Node& append() { return insertBefore(graph_.exit_); }
  Node& insertBefore(const Node& next);
  /// Moves all calls of `other` in front of `next`. They must not read the inputs of `other`.
  void takeCalls(Graph& other, const Node& next);
  /// Removes a call, whose results must be unused.
  void erase(Node& node) { graph_.nodes_.erase(node.place_); }

  Graph::SpareTypes& spareTypes;
  bool& hasFloatTable;
  Passthrough& passthrough;

 private:
  std::list<Node>::iterator placeOf(const Node& next) const {
    return &next == &graph_.exit_ ? graph_.nodes_.end() : next.place_;
  }

  Graph& graph_;
};

inline MutableValue mutate(Value& value) { return MutableValue(value); }
inline MutableNode mutate(Node& node) { return MutableNode(node); }
inline MutableGraph mutate(Graph& graph) { return MutableGraph(graph); }

/// Stores `tensor`, and adds an input for it. The input comes last until sortInputs().
Value& addStored(Program& program, std::string valueName, InputSpec spec, Tensor tensor);
/// Removes the unused stored inputs for which `doomed` holds, and their tensors unless another
/// input stands for them.
void eraseStoredIf(Program& program, FunctionRef<bool(const Value&)> doomed);
/// Puts the inputs in PyTorch's order: tokens, parameters, buffers, constants, the user's.
void sortInputs(Program& program);

}  // namespace pt2opt
