#pragma once

#include <cstdint>

/// What operators are like, where their schemas and tags do not tell. op_info.cpp has the one table
/// that says which operators have which trait.
namespace pt2opt {

enum class Trait : uint8_t {
  // What they do to memory, beyond what their schemas say.

  /// Its schema says that it returns its first argument's storage. It is listed for the code that
  /// has to work without LibTorch, and so without schemas.
  View,
  /// It returns its argument's storage, and does not say so.
  AliasesUndeclared,
  /// It may return its argument's storage, depending on the arguments, and does not say so.
  MayAliasUndeclared,
  /// Its undeclared alias is of its second argument, not of its first.
  AliasesSecondArgument,
  /// It declares an alias, and copies when it has to.
  MayCopy,
  /// It gives a tensor the storage of another.
  SetsStorage,
  /// It can see its argument's offset, or the storage around it.
  SeesStorage,
  /// It changes its argument's sizes, and lacks the tag for that.
  ResizesUndeclared,
  /// It writes its running statistics while it trains.
  UpdatesStatistics,
  /// Its result is a lazy tensor: a flag says that it is negated or all zeros, and its bytes do
  /// not.
  GivesLazy,
  /// Its result is valid only on the machine that made it, as a packed weight is, or describes that
  /// machine.
  DependsOnMachine,

  // Views. An operator that is a ViewCopy, such as `view_copy`, inherits this group of traits from
  // its view.

  /// It returns its argument as it is.
  Identity,
  /// It reorders dimensions.
  Permutes,
  /// It has the same elements in the same order, and never copies.
  Regroups,
  /// It has the same elements in the same order, and copies where the strides allow no view.
  Reshapes,
  /// It only adds or drops dimensions of size 1.
  ChangesUnitDimensions,
  /// It slices or expands, which with some arguments changes nothing.
  MayTakeAll,
  /// It cuts a dimension into parts, whose number depends on the size of that dimension.
  Splits,
  /// The rank of a result may depend on the sizes of its operands. That of any other ATen operator
  /// follows from their ranks. Its in-place and copying forms share this.
  RankFromSizes,
  /// It is given the sizes of its result.
  TakesSizes,
  /// A decomposed linear layer uses it to fit a batch to its matrix product.
  FitsBatch,

  // Copies and constructors.

  /// It is the copying form of a view, as the Edge dialect has them.
  ViewCopy,
  /// It returns its argument if that is already as it is asked to be.
  Converts,
  /// It copies, and takes a memory format for the copy.
  Copies,
  /// The Edge dialect's copies, which take an order of dimensions instead.
  CopiesInDimOrder,
  /// It can change the dtype.
  Casts,
  /// It is a constructor that looks at the type of its first argument alone.
  TakesTemplate,
  /// Its result is laid out as a copy of its first argument would be.
  LaysOutLikeSelf,
  /// It is a constructor that is told how to lay its result out.
  TakesStrides,
  /// Its result holds whatever was in that memory.
  LeavesUninitialized,

  // Sizes, strides and dtypes of results.

  /// The sizes of its results follow from those of its operands by one formula, with no special
  /// case for a size of 0 or 1. Its in-place and copying forms share this, and pointwise operators
  /// need no entry.
  OneFormula,
  /// Its result is row-major, whatever its operands are.
  AlwaysRowMajor,
  /// Its result is new and row-major if all its operands are row-major.
  KeepsRowMajor,
  /// Its kernel lays results out in a way that export and meta kernels may not foresee.
  OwnLayout,
  /// It is tagged as pointwise, but does not lay its result out as pointwise operators do.
  IrregularPointwise,
  /// Its result's layout and validity do not depend on the strides of its arguments.
  IgnoresStrides,
  /// It is at least as fast on a channels-last image, and then returns one. Its in-place form
  /// shares this, and pointwise operators need no entry.
  KeepsChannelsLast,
  /// It turns integers into floats whose dtype does not depend on PyTorch's default dtype.
  FixedDType,

  // What they compute.

  /// A batch norm that has an inference mode.
  BatchNorm,
  /// Its weight, bias and statistics need one number per channel, and its kernel may not check.
  PerChannelVectors,
  /// Outside training, or at a rate of 0, it returns its argument.
  Dropout,
  DropoutInPlace,
  /// A pointwise function of the kind that follows a layer. Its in-place form shares this.
  Activation,
  /// It compares its operands. Its in-place form shares this.
  Compares,
  /// Its first two arguments can change places, unless it scales one of them by `alpha`. Its
  /// in-place form shares this, although that writes to the first.
  Commutes,
  /// It is infinite at some finite argument, as `log` is at 0. Its in-place form shares this.
  HasPole,
  Quantizes,
  Dequantizes,
  ChoosesQParams,
  /// PyTorch lets a Python number stand for its `Tensor` arguments.
  TakesNumbers,
  /// It raises an error unless its argument has the type that it is given.
  ChecksType,

  // How they fare in 16 bits; see precision/half/roles.h. In-place forms share these. All but the
  // last three need a CPU kernel for both dtypes.

  /// It sums products, and its kernel does so in float32.
  SumsProducts,
  LooksUpRows,
  /// It is as good in 16 bits as in 32.
  Promotes,
  Normalizes,
  /// It only moves, picks or fills in elements.
  MovesElements,
  /// It overflows, underflows or loses digits in 16 bits.
  NeedsFloat32,
  Periodic,
  ReadsOnlyType,

  // The one kind of device that has a kernel for them.

  OnlyOnCpu,
  OnlyOnCuda,
  OnlyOnMps,
};

inline constexpr size_t kTraitCount = static_cast<size_t>(Trait::OnlyOnMps) + 1;

}  // namespace pt2opt
