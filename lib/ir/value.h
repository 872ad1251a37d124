#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "ir/type.h"

namespace pt2opt {

class Graph;
class Node;
class Value;

/// A slot that reads a value. It keeps itself on that value's use list, so no edit can forget to.
class Use {
 public:
  explicit Use(Value& value) { link(&value); }
  Use(const Use& other) : user_(other.user_) { link(other.value_); }
  Use& operator=(const Use& other);
  ~Use() { unlink(); }

  Value& value() const { return *value_; }
  void set(Value& value);
  /// The call that reads the value. Null for a use by name, which cannot be rewired: one in a
  /// preserved call signature, or in an argument of a kind that we do not know.
  Node* user() const { return user_; }

 private:
  friend class MutableNode;
  friend class MutableValue;
  friend class Value;

  void link(Value* value);
  void unlink();

  Value* value_ = nullptr;
  Node* user_ = nullptr;
  Use* previous_ = nullptr;
  Use* next_ = nullptr;
};

/// In the order in which PyTorch lists inputs.
enum class InputKind {
  Token,
  Parameter,
  Buffer,
  Constant,
  Object,
  /// A tensor that is no input of the saved graph (FX's `get_attr`). Subgraphs read it directly.
  Inline,
  User,
};

/// What an input of the top graph stands for.
struct InputSpec {
  InputKind kind = InputKind::User;
  /// Its key in Program::state; empty for user inputs and tokens.
  std::string fqn;
  bool persistent = true;
  Passthrough passthrough;

  bool isStored() const { return !fqn.empty(); }
  bool inStateDict() const {
    return kind == InputKind::Parameter || (kind == InputKind::Buffer && persistent);
  }
};

/// An input of a graph or a result of a call.
class Value {
 public:
  class UseIterator {
   public:
    using value_type = Use;
    using difference_type = std::ptrdiff_t;

    const Use& operator*() const { return *use; }
    UseIterator& operator++() { return *this = {use->next_}; }
    UseIterator operator++(int) { return std::exchange(*this, {use->next_}); }
    bool operator==(const UseIterator&) const = default;

    const Use* use = nullptr;
  };

  struct Uses {
    UseIterator first;
    UseIterator begin() const { return first; }
    static UseIterator end() { return {}; }
  };

  Value(uint32_t id, std::string name, Type type)
      : name_(std::move(name)), type_(std::move(type)), id_(id) {}
  Value(const Value&) = delete;
  Value& operator=(const Value&) = delete;
  ~Value();

  /// Small and never reused within a program: an index for IdMap.
  uint32_t id() const { return id_; }
  Graph& graph() const { return *graph_; }
  /// Null for an input.
  Node* producer() const { return producer_; }
  const std::string& name() const { return name_; }
  const Type& type() const { return type_; }
  const TensorType* tensorType() const { return std::get_if<TensorType>(&type_); }
  /// The recorded sizes of a tensor; none for anything else.
  std::span<const SymInt> sizes() const {
    return tensorType() != nullptr ? std::span(tensorType()->sizes) : std::span<const SymInt>();
  }
  size_t rank() const { return sizes().size(); }
  /// Null but for the inputs of the top graph.
  const InputSpec* spec() const { return spec_.get(); }
  bool isStored() const { return spec_ && spec_->isStored(); }
  bool is(InputKind kind) const { return spec_ && spec_->kind == kind; }

  /// In no particular order.
  Uses uses() const { return {{firstUse_}}; }
  bool isUsed() const { return firstUse_ != nullptr; }
  bool hasOneUse() const { return isUsed() && firstUse_->next_ == nullptr; }
  /// The call that has its only use; null if there is none.
  Node* soleUser() const { return hasOneUse() ? firstUse_->user_ : nullptr; }
  /// Whether something that cannot be rewired refers to it by name, so that it has to stay.
  bool isPinned() const { return pinned_; }

 private:
  friend class MutableGraph;
  friend class MutableNode;
  friend class MutableValue;
  friend class Use;

  std::string name_;
  Type type_;
  std::unique_ptr<InputSpec> spec_;
  uint32_t id_;
  bool pinned_ = false;
  Graph* graph_ = nullptr;
  Node* producer_ = nullptr;
  Use* firstUse_ = nullptr;
};

}  // namespace pt2opt
