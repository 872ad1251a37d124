#pragma once

#include <string>
#include <string_view>

#include "ir/program.h"

/// A weight that is a tensor subclass, as torchao's quantized ones are, is a Python object around
/// plain tensors. A graph takes those out of it by name, with
/// `export.access_subclass_inner_tensor`.
namespace pt2opt {

/// The attribute that the call takes out of its first argument; null for any other call.
const std::string* accessedAttribute(const Node& node);

/// Whether `tensor` has the dtype and sizes that are recorded for the result of `access`.
bool fitsAccess(const Tensor& tensor, const Node& access);

/// The FQN that an inner tensor goes by on its own: "fc.weight_scale" for the "scale" of
/// "fc.weight", with a number after it if the program has that name already.
std::string innerName(const Program& program, std::string_view fqn, std::string_view path);

/// Where a value comes from, if that is a stored subclass.
struct SubclassPart {
  /// Follows `value` back through accesses, and out of the subgraphs that it was passed into.
  static SubclassPart of(const Program& program, const Value& value);

  /// The input that stands for the subclass; null if the value comes from no stored subclass.
  const Value* input = nullptr;
  /// The dotted attributes that lead from the subclass to the value; empty for the subclass itself.
  std::string path;
  /// Null unless it is a plain tensor that was found in the pickle.
  const Tensor* tensor = nullptr;
};

}  // namespace pt2opt
