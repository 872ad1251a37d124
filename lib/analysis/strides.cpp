#include "analysis/strides.h"

#include <algorithm>

#include "analysis/operators.h"
#include "analysis/sizes.h"
#include "analysis/views.h"
#include "ir/symbolic/term.h"
#include "support/sizes.h"

namespace pt2opt {
namespace {

using enum Regularity;

bool mayBeOne(const SymInt& size) { return size.expr || size.value == 1; }

/// Whether the recorded strides are contiguous, both at the example's sizes and at a second set.
/// One is not enough: `table[:, :n]` is contiguous only while `n` takes all columns.
bool isRecordedContiguous(const TensorType& type) {
  const std::optional<Geometry> example = type.exampleGeometry();
  if (!example || !example->isContiguous()) return false;
  if (type.geometry()) return true;
  SymbolValues others;
  forEachExpr(type, [&](const SymExpr& expr) {
    // The second set of sizes: large, all different, and with many divisors.
    for (const std::string& symbol : expr.parsed().symbols)
      others.try_emplace(symbol, 48 * (37 + std::ssize(others)));
  });
  const auto valueOf = [&](const SymInt& number) {
    return number.expr ? number.expr->evaluate(others).value_or(-1) : number.value;
  };
  Geometry other;
  std::ranges::transform(type.sizes, std::back_inserter(other.sizes), valueOf);
  std::ranges::transform(type.strides, std::back_inserter(other.strides), valueOf);
  return other.isValid() && other.isContiguous();
}

/// Whether `operand`, broadcast against the dense `result`, has its dimensions in the same order.
bool hasOrderOf(const Geometry& operand, const Geometry& result) {
  if (operand.sizes.size() > result.sizes.size()) return false;
  const size_t missing = result.sizes.size() - operand.sizes.size();
  int64_t outer = INT64_MAX;
  for (const size_t dim : result.dimensionsByStride()) {
    if (dim < missing || operand.sizes[dim - missing] == 1) continue;
    const int64_t stride = operand.strides[dim - missing];
    if (stride != 0 && stride >= std::exchange(outer, stride)) return false;
  }
  return true;
}

/// Has one rule for each way in which an operator lays out its result, and judge() picks the rule.
class StrideJudge {
 public:
  StrideJudge(const Value& result, Trust sizes, const Analysis& analysis)
      : result_(result),
        type_(*result.tensorType()),
        node_(*result.producer()),
        name_(viewName(node_)),
        analysis_(analysis),
        hasTrueSizes_(sizes >= Trust::Sizes) {}

  StrideFacts judge() const {
    const Effects& effects = analysis_.effects(node_);
    const Effects::Alias* alias = effects.aliasOf(result_);
    if (has(node_, Trait::ViewCopy, Trait::AlwaysRowMajor)) return rowMajor();
    if (alias != nullptr && alias->isCertain) {
      const bool isWrite = !effects.writes.empty() && !effects.reshapes;
      return isWrite ? sameAs(*alias->operand) : view(*alias->operand);
    }
    if (node_.self() != nullptr && node_.self()->tensorType() != nullptr) {
      if (has(node_, Trait::Reshapes)) return reshape(*node_.self());
      if (has(node_, Trait::Copies, Trait::Converts, Trait::LaysOutLikeSelf))
        return copy(*node_.self());
    }
    if (alias != nullptr) return {};
    if (isConstructor(node_)) return constructor();
    return effects.isPointwise && !has(node_, Trait::IrregularPointwise) ? pointwise() : other();
  }

 private:
  StrideFacts rowMajor() const { return {hasTrueSizes_ && isRecordedContiguous(type_), RowMajor}; }

  StrideFacts sameAs(const Value& operand) const {
    const std::optional<Geometry> example = type_.exampleGeometry();
    const bool isSame = hasTrueSizes_ && analysis_.hasTrueStrides(operand) && example &&
                        addressAlike(*example, exampleOf(operand));
    return {isSame, analysis_.regularityOf(operand)};
  }

  /// The geometry at the example's sizes; an invalid one if that depends on data.
  static Geometry exampleOf(const Value& value) {
    return value.tensorType()->exampleGeometry().value_or(Geometry{{-1}, {-1}});
  }

  bool allTensors(FunctionRef<bool(const Value&)> test) const {
    bool holds = true;
    node_.forEachOperand([&](const Value& operand) {
      holds = holds && (operand.tensorType() == nullptr || test(operand));
    });
    return holds;
  }

  bool takesRowMajor() const {
    return allTensors([&](const Value& one) { return analysis_.regularityOf(one) == RowMajor; });
  }

  MemoryFormat askedFormat() const {
    const auto* format = node_.passed("memory_format").as<MemoryFormat>();
    return format != nullptr       ? *format
           : name_ == "contiguous" ? MemoryFormat::Contiguous
                                   : MemoryFormat::Preserve;
  }

  StrideFacts view(const Value& base) const {
    if (has(node_, Trait::Identity, Trait::Converts, Trait::Dropout) || name_ == "detach_" ||
        (hasTrueSizes_ && takesAllOf(node_, analysis_))) {
      return sameAs(base);
    }
    if (has(node_, Trait::Reshapes)) return reshape(base);
    // Export works out where the elements of a view lie just as the kernel does.
    const bool isRecorded = hasTrueSizes_ && analysis_.hasTrueStrides(base);
    if (has(node_, Trait::ChangesUnitDimensions)) return {isRecorded, analysis_.regularityOf(base)};
    if (!isReshaping(node_, analysis_)) return {isRecorded};
    const Regularity regularity =
        regularityOfView(base, hasTrueSizes_ ? &type_ : nullptr, analysis_);
    return regularity == RowMajor ? rowMajor() : StrideFacts{isRecorded, regularity};
  }

  /// For `reshape` and its kin, which give a view if the strides allow it, and else a copy.
  StrideFacts reshape(const Value& base) const {
    if (analysis_.regularityOf(base) == RowMajor) return rowMajor();
    const std::optional<Geometry> example = type_.exampleGeometry();
    if (!hasTrueSizes_ || !analysis_.hasTrueStrides(base) || !example) return {};
    const Geometry from = exampleOf(base);
    if (!from.isValid()) return {};
    const std::optional<Dims> strides = from.stridesAsView(example->sizes);
    // What has to be copied at the example's sizes may not have to be where one of them is 1.
    if (!strides) return isDynamic(base) ? StrideFacts() : rowMajor();
    // `flatten` of a single dimension returns its argument.
    const bool mayBeBase = name_ == "flatten" && from.sizes.size() == example->sizes.size();
    return {addressAlike(*example, {example->sizes, *strides}),
            mayBeBase ? analysis_.regularityOf(base) : regularityOfView(base, &type_, analysis_)};
  }

  StrideFacts copy(const Value& source) const {
    const MemoryFormat format = askedFormat();
    const Regularity before = analysis_.regularityOf(source);
    const bool keepsRowMajor =
        format == MemoryFormat::Preserve || format == MemoryFormat::Contiguous;
    if (keepsRowMajor && before == RowMajor) return rowMajor();
    if (format != MemoryFormat::Preserve) {
      // `to` goes by a guess at its argument's format, and may return one that has gaps.
      if (name_ == "to") return {};
      // `contiguous` returns its argument if that will do, whatever strides its unit sizes have.
      const bool isNew = name_ != "contiguous" || analysis_.effects(node_).aliases.empty();
      return isNew && format == MemoryFormat::Contiguous ? rowMajor() : StrideFacts{hasTrueSizes_};
    }
    const Geometry from = exampleOf(source);
    if (!from.isValid() || from.isBroadcast()) return {};
    if (from.isDense() && analysis_.hasTrueStrides(source)) return sameAs(source);
    return {analysis_.effects(node_).aliases.empty() && followsOperands()};
  }

  StrideFacts constructor() const {
    const bool choosesLayout = askedFormat() != MemoryFormat::Preserve || atenName(node_).empty() ||
                               has(node_, Trait::TakesStrides);
    return choosesLayout ? StrideFacts{hasTrueSizes_ && !atenName(node_).empty()} : rowMajor();
  }

  StrideFacts pointwise() const {
    return takesRowMajor() ? rowMajor() : StrideFacts{followsOperands()};
  }

  /// Whether the record is the dense layout that the order of the operands' dimensions dictates.
  bool followsOperands() const {
    const std::optional<Geometry> example = type_.exampleGeometry();
    if (!hasTrueSizes_ || !example || !example->isDense()) return false;
    int tensors = 0;
    int whole = 0;
    const bool agree = allTensors([&](const Value& operand) {
      const Geometry own = exampleOf(operand);
      tensors += own.sizes.empty() ? 0 : 1;
      const bool hasResultSizes = !own.sizes.empty() && operand.tensorType()->sizes == type_.sizes;
      whole += hasResultSizes && !own.isBroadcast() ? 1 : 0;
      return analysis_.hasTrueStrides(operand) && own.isValid() && hasOrderOf(own, *example);
    });
    // Where an operand is broadcast, the stride of a unit size can tip the order of the others.
    return agree && whole > 0 &&
           (whole == tensors || example->isContiguous() || !mayHaveUnitSize(type_));
  }

  /// For any other operator. Kernels and export may disagree where an operand has an unusual
  /// layout, so the record is trusted only if all operands and results are row-major.
  StrideFacts other() const {
    if (atenName(node_).empty() || !takesRowMajor() || has(node_, Trait::OwnLayout)) return {};
    const bool isNew = has(node_, Trait::KeepsRowMajor) || (name_ == "matmul" && !swapsFactors());
    const auto isContiguous = [](const auto& result) {
      return result->tensorType() == nullptr || isRecordedContiguous(*result->tensorType());
    };
    if (!std::ranges::all_of(node_.results(), isContiguous)) return {};
    return isNew ? rowMajor() : StrideFacts{hasTrueSizes_};
  }

  /// `matmul` of a matrix and a batch may compute the transposed product, and turn that back.
  bool swapsFactors() const {
    const auto rankOf = [&](std::string_view parameter) {
      const Value* value = node_.passed(parameter).value();
      return value != nullptr && value->tensorType() != nullptr ? value->rank() : 0;
    };
    return !hasTrueSizes_ || rankOf("self") < rankOf("other");
  }

  const Value& result_;
  const TensorType& type_;
  const Node& node_;
  std::string_view name_;
  const Analysis& analysis_;
  bool hasTrueSizes_;
};

}  // namespace

StrideFacts strideFactsOf(const Value& result, Trust sizes, const Analysis& analysis) {
  return StrideJudge(result, sizes, analysis).judge();
}

bool mayHaveUnitSize(const TensorType& type) { return std::ranges::any_of(type.sizes, mayBeOne); }

Regularity regularityOf(const Geometry& geometry) {
  int64_t expected = 1;
  for (size_t dim = geometry.sizes.size(); dim-- > 0;) {
    if (geometry.sizes[dim] == 1 && geometry.strides[dim] != expected) return Unknown;
    expected = saturatingMultiply(std::max<int64_t>(geometry.sizes[dim], 1), geometry.strides[dim]);
  }
  return geometry.isContiguous() ? RowMajor : Regular;
}

Regularity regularityOf(const TensorType& type, Regularity known) {
  if (known == RowMajor || (known == Unknown && mayHaveUnitSize(type))) return known;
  return isRecordedContiguous(type) ? RowMajor : Regular;
}

Regularity regularityOfView(const Value& base, const TensorType* sizes, const Analysis& analysis) {
  if (analysis.regularityOf(base) == RowMajor) return RowMajor;
  // `view` gives regular strides, except that unit sizes at the end get the last stride of `base`.
  if (sizes != nullptr && (sizes->sizes.empty() || !mayBeOne(sizes->sizes.back()))) return Regular;
  const TensorType& from = *base.tensorType();
  if (!analysis.hasTrueStrides(base) || from.sizes.empty()) return Unknown;
  const bool isUnitRegular = !mayBeOne(from.sizes.back()) || analysis.regularityOf(base) == Regular;
  return isUnitRegular && from.strides.back().is(1) ? Regular : Unknown;
}

}  // namespace pt2opt
