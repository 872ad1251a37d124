#include "ir/type.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "ir/symbolic/term.h"
#include "ir/tensor/tensor.h"
#include "support/text.h"

namespace pt2opt {
namespace {

std::vector<SymInt> toSymInts(const Dims& dims) {
  std::vector<SymInt> numbers;
  numbers.reserve(dims.size());
  for (const int64_t dim : dims) numbers.push_back({dim, nullptr});
  return numbers;
}

bool toDims(const std::vector<SymInt>& numbers, Dims& dims) {
  dims.reserve(numbers.size());
  for (const SymInt& number : numbers) {
    if (number.expr) return false;
    dims.push_back(number.value);
  }
  return true;
}

template <class MaybeConstTensorType, class Visit>
void forEachNumber(MaybeConstTensorType& type, const Visit& visit) {
  for (auto& size : type.sizes) visit(size);
  for (auto& stride : type.strides) visit(stride);
  visit(type.offset);
}

/// Substitutes `values` in `expr`. Returns its value if that has made it a constant.
std::optional<Literal> substituteIn(std::shared_ptr<const SymExpr>& expr,
                                    const SymbolValues& values) {
  if (!expr) return std::nullopt;
  SymExpr replaced = expr->substituted(values);
  if (replaced.text == expr->text) return std::nullopt;
  expr = std::make_shared<SymExpr>(std::move(replaced));
  return evaluate(expr->parsed().root, {});
}

}  // namespace

TensorType TensorType::of(const Tensor& tensor) {
  return {.dtype = tensor.dtype,
          .sizes = toSymInts(tensor.geometry.sizes),
          .strides = toSymInts(tensor.geometry.strides),
          .offset = {tensor.geometry.offset, nullptr},
          .device = tensor.device,
          .requiresGrad = tensor.requiresGrad};
}

std::optional<Geometry> TensorType::geometry() const {
  Geometry geometry{.offset = offset.value};
  if (!toDims(sizes, geometry.sizes) || !toDims(strides, geometry.strides)) return std::nullopt;
  return geometry.isValid() ? std::optional(std::move(geometry)) : std::nullopt;
}

std::optional<Geometry> TensorType::exampleGeometry() const {
  const auto exampleOf = [](const SymInt& number) {
    const auto* hint = number.expr ? std::get_if<int64_t>(&number.expr->hint) : &number.value;
    return hint != nullptr ? *hint : -1;
  };
  Geometry example{Dims(sizes.size()), Dims(strides.size()),
                   offset.expr ? std::max<int64_t>(exampleOf(offset), 0) : offset.value};
  std::ranges::transform(sizes, example.sizes.begin(), exampleOf);
  std::ranges::transform(strides, example.strides.begin(), exampleOf);
  return example.isValid() ? std::optional(std::move(example)) : std::nullopt;
}

std::optional<Tensor> TensorType::blank() const {
  std::optional<Geometry> known = geometry();
  if (!known || layout != Layout::Strided) return std::nullopt;
  Tensor tensor = Tensor::blank(dtype, std::move(*known));
  tensor.device = device;
  return tensor;
}

bool TensorType::isLaidOutLike(const TensorType& other) const {
  return dtype == other.dtype && device == other.device && layout == other.layout &&
         sizes == other.sizes && strides == other.strides;
}

void forEachExpr(const Type& type, FunctionRef<void(const SymExpr&)> visit) {
  if (const auto* tensor = std::get_if<TensorType>(&type)) {
    forEachNumber(*tensor, [&](const SymInt& number) {
      if (number.expr) visit(*number.expr);
    });
  } else if (const auto* scalar = std::get_if<ScalarType>(&type);
             scalar != nullptr && scalar->expr) {
    visit(*scalar->expr);
  }
}

void substitute(Type& type, const SymbolValues& values) {
  if (auto* tensor = std::get_if<TensorType>(&type)) {
    forEachNumber(*tensor, [&](SymInt& number) {
      const std::optional<Literal> known = substituteIn(number.expr, values);
      if (known && std::holds_alternative<int64_t>(*known)) number = {std::get<int64_t>(*known)};
    });
  } else if (auto* scalar = std::get_if<ScalarType>(&type)) {
    const auto known = substituteIn(scalar->expr, values);
    const bool isReal = scalar->kind == ScalarType::Kind::Float;
    if (known) *scalar = {scalar->kind, nullptr, isReal ? Literal(*toReal(*known)) : *known};
  }
}

std::string toString(const SymInt& number) {
  return number.expr ? toString(*number.expr) : std::to_string(number.value);
}

std::string toString(const Type& type) {
  return std::visit(
      Overloaded{
          [](const Literal& literal) { return toString(literal); },
          [](const ObjectType& object) { return object.className; },
          [](const ScalarType& scalar) {
            constexpr std::array kNames = {"int", "float", "bool"};
            return fmt::format("{}({})", kNames.at(static_cast<size_t>(scalar.kind)),
                               scalar.expr ? toString(*scalar.expr) : toString(scalar.value));
          },
          [](const TensorType& tensor) {
            std::vector<std::string> sizes;
            for (const SymInt& size : tensor.sizes) sizes.push_back(toString(size));
            const std::string device =
                tensor.device.type == "cpu" ? "" : "@" + toString(Literal(tensor.device));
            return fmt::format("{}[{}]{}", nameOf(tensor.dtype), join(sizes, ", "), device);
          },
      },
      type);
}

}  // namespace pt2opt
