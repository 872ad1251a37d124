#pragma once

#include <array>
#include <string_view>
#include <utility>

#include "ir/program.h"

/// The words of PyTorch's export schema that its reader and its writer share.
namespace pt2opt::schema {

inline constexpr int64_t kOldestMajor = 7;
inline constexpr int64_t kEdgeMajor = 5;

struct ListTag {
  std::string_view tag;
  List::Of of;
  /// The tag that each item would have on its own; empty if the items carry theirs.
  std::string_view itemTag;
};

/// In the order of List::Of.
inline constexpr auto kListTags = std::to_array<ListTag>({
    {"as_tensors", List::Of::Tensors, "as_tensor"},
    {"as_optional_tensors", List::Of::OptionalTensors, ""},
    {"as_ints", List::Of::Ints, "as_int"},
    {"as_sym_ints", List::Of::SymInts, "as_sym_int"},
    {"as_floats", List::Of::Floats, "as_float"},
    {"as_sym_floats", List::Of::SymFloats, "as_sym_float"},
    {"as_bools", List::Of::Bools, "as_bool"},
    {"as_sym_bools", List::Of::SymBools, "as_sym_bool"},
    {"as_strings", List::Of::Strings, "as_string"},
    {"as_nested_tensors", List::Of::TensorLists, "as_tensors"},
    {"as_int_lists", List::Of::IntLists, "as_ints"},
    {"as_float_lists", List::Of::FloatLists, "as_floats"},
    {"as_string_to_argument", List::Of::NamedArguments, ""},
});

struct ScalarTag {
  std::string_view tag;
  std::string_view table;
};

/// In the order of ScalarType::Kind.
inline constexpr auto kScalarTags = std::to_array<ScalarTag>({
    {"as_sym_int", "sym_int_values"},
    {"as_sym_float", "sym_float_values"},
    {"as_sym_bool", "sym_bool_values"},
});

struct InputTag {
  std::string_view tag;
  /// The key that holds the FQN.
  std::string_view fqnKey;
};

/// In the order of InputKind.
inline constexpr auto kInputTags = std::to_array<InputTag>({
    {"token", ""},
    {"parameter", "parameter_name"},
    {"buffer", "buffer_name"},
    {"tensor_constant", "tensor_constant_name"},
    {"custom_obj", "custom_obj_name"},
    {"inline constants have no spec", ""},
    {"user_input", ""},
});

/// The key that holds an output's target, in the order of OutputKind.
inline constexpr auto kOutputTargetKeys =
    std::to_array<std::string_view>({"", "", "", "buffer_name", "parameter_name", "user_input_name",
                                     "parameter_name", "user_input_name"});

/// ExecuTorch numbers these dtypes in its own way.
inline constexpr auto kEdgeDTypes = std::to_array<std::pair<int, DType>>(
    {{14, DType::UInt16}, {15, DType::Float8E5M2}, {16, DType::Float8E4M3FN}});

}  // namespace pt2opt::schema
