#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "ir/literal.h"
#include "ir/symbolic/expr.h"
#include "ir/tensor/geometry.h"
#include "support/functional.h"

namespace pt2opt {

struct Tensor;

/// Members of a JSON object that the IR has no field for, as text that lib/io writes back.
using Passthrough = std::string;

/// A size, stride or offset: a number, or an expression over symbols.
struct SymInt {
  int64_t value = 0;
  std::shared_ptr<const SymExpr> expr;

  bool is(int64_t number) const { return !expr && value == number; }
  friend bool operator==(const SymInt& a, const SymInt& b) {
    return a.expr && b.expr ? a.expr->isSameAs(*b.expr) : !a.expr && b.is(a.value);
  }
};

/// What the exporter recorded about a tensor. Its strides are the exporter's prediction: for some
/// operators the real kernel lays its result out differently.
struct TensorType {
  DType dtype = DType::Float32;
  std::vector<SymInt> sizes;
  std::vector<SymInt> strides;
  SymInt offset;
  Device device;
  Layout layout = Layout::Strided;
  bool requiresGrad = false;
  Passthrough passthrough;

  static TensorType of(const Tensor& tensor);

  /// Its geometry; nothing if a size or stride is symbolic or invalid. A symbolic offset reads as
  /// 0.
  std::optional<Geometry> geometry() const;
  /// The geometry for the example inputs; nothing if it depends on data.
  std::optional<Geometry> exampleGeometry() const;
  /// A blank tensor of this type; nothing if it is symbolic or not strided.
  std::optional<Tensor> blank() const;
  /// Whether both have the same dtype, device, sizes and strides.
  bool isLaidOutLike(const TensorType& other) const;
};

/// A Python int, float or bool that the graph computes.
struct ScalarType {
  enum class Kind { Int, Float, Bool };

  Kind kind = Kind::Int;
  /// Null if the exporter knew the number, which is then `value`.
  std::shared_ptr<const SymExpr> expr;
  Literal value;
};

/// A TorchBind object.
struct ObjectType {
  std::string className;
};

/// A Literal is the type of an input that export fixed to that value.
using Type = std::variant<Literal, TensorType, ScalarType, ObjectType>;

void forEachExpr(const Type& type, FunctionRef<void(const SymExpr&)> visit);

/// Puts `values` in the place of their symbols. Sizes left without symbols become numbers.
void substitute(Type& type, const SymbolValues& values);

std::string toString(const SymInt& number);
/// "float32[s0, 3]", "int(2*s0)".
std::string toString(const Type& type);

}  // namespace pt2opt
