#pragma once

#include <cstddef>
#include <cstdint>

/// Bounds on what a file may ask for, each well above real use. docs/formats.md lists them.
namespace pt2opt::limits {

inline constexpr uint64_t kJsonBytes = uint64_t{1} << 30;
inline constexpr uint64_t kTextBytes = uint64_t{1} << 30;
/// One symbolic size in the text form.
inline constexpr size_t kExpressionBytes = 65'536;
/// Of lists, and of graphs. JSON takes seven levels for each graph.
inline constexpr int kTextNesting = 32;
/// What a text says once and many of its lines repeat: the name of a parameter, the assumptions
/// about a symbol, and the module stack that a new line inherits.
inline constexpr size_t kLabelBytes = 256;
inline constexpr size_t kInheritedBytes = 8192;
inline constexpr uint64_t kRuleFileBytes = uint64_t{4} << 20;
/// The lines of a rule, its names, and the parts of one of its expressions.
inline constexpr size_t kRuleParts = 512;
/// The lines that a search may try at one call.
inline constexpr size_t kRuleSteps = 200'000;
/// The tensors of a match that a rule is tried on.
inline constexpr int64_t kRuleTrialBytes = int64_t{1} << 30;
inline constexpr int kNesting = 256;
inline constexpr size_t kTensorRank = 64;
inline constexpr uint64_t kSafetensorsHeaderBytes = 100'000'000;
inline constexpr uint64_t kPickleBytes = uint64_t{64} << 20;
inline constexpr size_t kPickleObjects = 2'000'000;

/// Deflated entries may inflate to this many bytes, plus kInflationRatio times the archive's size.
inline constexpr uint64_t kInflatedBytes = uint64_t{1} << 30;
inline constexpr uint64_t kInflationRatio = 32;

/// A fold may allocate this much for one tensor, or kFoldRatio times the largest stored one.
inline constexpr uint64_t kFoldBytes = uint64_t{1} << 30;
inline constexpr uint64_t kFoldRatio = 4;
inline constexpr int64_t kFoldLoopIterations = 10'000;

/// To learn a type from an operator without a meta kernel, it may allocate this much at once.
inline constexpr uint64_t kProbeBytes = uint64_t{1} << 30;

/// The interpreter gives up on a tensor larger than this, or a loop longer than this.
inline constexpr uint64_t kRunBytes = uint64_t{16} << 30;
inline constexpr int64_t kRunLoopIterations = 1'000'000;
/// A loop that waits for a sum to grow never ends on an empty batch, nor perhaps on its own result.
inline constexpr int64_t kDoubtfulLoopIterations = 1'000;

}  // namespace pt2opt::limits
