#pragma once

#include <functional>

#include "infer/derive.h"

namespace pt2opt {

/// Derives types anew downstream of edits, in one walk over the program. A change travels no
/// further than to a call whose results keep their types.
class TypePropagation {
 public:
  /// The back end is asked for only if there is something to derive.
  TypePropagation(Program& program, std::function<Backend&()> backend)
      : program_(program), backend_(std::move(backend)) {}
  TypePropagation(const TypePropagation&) = delete;
  TypePropagation& operator=(const TypePropagation&) = delete;
  virtual ~TypePropagation() = default;

  /// Says that the value's type may not be what its users were typed for.
  void markChanged(const Value& value) { isChanged_[value] = true; }
  /// Throws an input error that names the first call whose types cannot be renewed.
  void run() { renew(program_.graph()); }

 protected:
  /// A hook that sees each call and each exit once the types of its operands are final. Returns
  /// whether it has edited the call.
  virtual bool prepare(Node& /*call*/) { return false; }
  /// Gives a call that has been edited, or whose operands have changed, its new types.
  virtual void retype(Node& call);
  /// Gives an input of a body the type of its operand, if that is known.
  virtual void retype(Value& input, const std::optional<Type>& passed);

  Backend& backend() { return backend_(); }
  TypeDeriver& deriver();

 private:
  void renew(Graph& graph);
  bool readsChanged(const Node& call) const;
  /// Runs `work`, and marks those of `values` that have other types afterwards.
  void markIfChanged(const std::vector<std::unique_ptr<Value>>& values, FunctionRef<void()> work);

  Program& program_;
  std::function<Backend&()> backend_;
  std::optional<TypeDeriver> deriver_;
  IdMap<Value, bool> isChanged_;
};

}  // namespace pt2opt
