#pragma once

#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "ir/literal.h"
#include "ir/tensor/tensor.h"

namespace pt2opt {

/// A value at run time. A tensor without values stands for whatever could not be computed.
struct Datum {
  std::variant<Literal, Tensor, std::vector<Datum>> content;
  /// Set for a tensor subclass, which has no values of its own: the tensors in it, by attribute.
  std::shared_ptr<const std::map<std::string, Tensor, std::less<>>> innerTensors = nullptr;

  static Datum unknown() { return {Tensor()}; }
  static Datum of(const Dims& numbers);

  const Literal* literal() const { return std::get_if<Literal>(&content); }
  const Tensor* tensor() const { return std::get_if<Tensor>(&content); }
  Tensor* tensor() { return std::get_if<Tensor>(&content); }
  const std::vector<Datum>* list() const { return std::get_if<std::vector<Datum>>(&content); }

  /// Both throw an input error if the datum is something else.
  const Tensor& asTensor() const;
  const Literal& asLiteral() const;
};

/// "float32[2, 3]", "[1, 2]".
std::string toString(const Datum& datum);

}  // namespace pt2opt
