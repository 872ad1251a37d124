#pragma once

#include <cstddef>
#include <cstdint>

/// Bounds on what a file may ask for, each well above real use. docs/reference/formats.md lists
/// them.
namespace pt2opt::limits {

inline constexpr uint64_t kJsonBytes = uint64_t{1} << 30;
inline constexpr uint64_t kTextBytes = uint64_t{1} << 30;
/// One symbolic size in the text form.
inline constexpr size_t kExpressionBytes = 65'536;
/// How deeply lists and subgraphs may nest in the text form. Each subgraph takes seven levels of
/// JSON, so this keeps a text within kNesting.
inline constexpr int kTextNesting = 32;
/// These two bound what a text states once and many of its calls then copy. The first is for the
/// name of an operator's parameter and for the assumptions about a symbol, the second for the
/// module stack that a new line inherits.
inline constexpr size_t kLabelBytes = 256;
inline constexpr size_t kInheritedBytes = 8192;
inline constexpr uint64_t kRuleFileBytes = uint64_t{4} << 20;
/// The lines of a rule, its names, and the parts of one of its expressions.
inline constexpr size_t kRuleParts = 512;
/// How many lines of patterns the matcher may try for one call.
inline constexpr size_t kRuleSteps = 200'000;
/// The size of the tensors on which a rule is tried before it is applied.
inline constexpr int64_t kRuleTrialBytes = int64_t{1} << 30;
/// How deeply JSON, pickles and symbolic expressions may nest.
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

/// The most to allocate at once when an operator without a meta kernel is run to learn its types.
inline constexpr uint64_t kProbeBytes = uint64_t{1} << 30;

/// The interpreter gives up on a tensor larger than this, or a loop longer than this.
inline constexpr uint64_t kRunBytes = uint64_t{16} << 30;
inline constexpr int64_t kRunLoopIterations = 1'000'000;
/// The loop limit for inputs that the program may not be meant for: an empty batch, or its own
/// results fed back. A loop that waits for a sum to grow may never end on those.
inline constexpr int64_t kDoubtfulLoopIterations = 1'000;

/// The large batch that a comparison makes up stays within these, for one call of one program: its
/// FLOPs, the inputs and activations that it holds at once, and all that it allocates.
inline constexpr int64_t kLargeBatchFlops = 20'000'000'000;
inline constexpr int64_t kLargeBatchPeakBytes = int64_t{128} << 20;
inline constexpr int64_t kLargeBatchAllocatedBytes = int64_t{2} << 30;
/// How far that batch goes where a size has no upper bound.
inline constexpr int64_t kLargeBatchSize = 16'384;
/// The most that `--check` makes up for a program whose weights have no values.
inline constexpr int64_t kSeededWeightBytes = int64_t{8} << 30;

}  // namespace pt2opt::limits
