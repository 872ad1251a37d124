#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <unordered_set>

#include "eval/default_dtype.h"
#include "eval/interpreter.h"
#include "fold/evaluator.h"
#include "ir/tensor/relayout.h"
#include "pass/rewriter.h"
#include "support/sizes.h"

namespace pt2opt {
namespace {

/// Whether a computed result has the dtype and the static sizes that were recorded for `value`.
bool agrees(const Datum& datum, const Value& value) {
  const TensorType* type = value.tensorType();
  if (type == nullptr) {
    const auto* scalar = std::get_if<ScalarType>(&value.type());
    const Literal* literal = datum.literal();
    if (scalar == nullptr || literal == nullptr) return false;
    return scalar->kind == ScalarType::Kind::Int     ? isInteger(*literal)
           : scalar->kind == ScalarType::Kind::Float ? std::holds_alternative<double>(*literal)
                                                     : std::holds_alternative<bool>(*literal);
  }
  const Tensor* tensor = datum.tensor();
  const auto fits = [](const SymInt& recorded, int64_t size) {
    return recorded.expr || recorded.is(size);
  };
  return tensor != nullptr && tensor->layout == Layout::Strided &&
         (tensor->dtype == type->dtype || value.producer()->quantization()) &&
         std::ranges::equal(type->sizes, tensor->geometry.sizes, fits);
}

class KernelEvaluator final : public Evaluator {
 public:
  explicit KernelEvaluator(Rewriter& rewriter)
      : analysis_(rewriter.analysis()),
        interpreter_(rewriter.backend(), {}, limits::kFoldLoopIterations) {
    for (const auto& [fqn, stored] : rewriter.program().state) {
      if (!stored.tensor.hasValues()) continue;
      programStorages_.insert(stored.tensor.storage.get());
      mostBytes_ =
          std::max<uint64_t>(mostBytes_, limits::kFoldRatio * stored.tensor.storage->size());
    }
  }

  std::optional<Reason> judge(const Tensor& stored) const override {
    return stored.hasValues() ? Reason::None : Reason::NoValues;
  }

  Reason judge(const Node& call) const override {
    return givesMetaTensor(call) ? Reason::NoValues : Reason::None;
  }

  Outcome evaluate(const Request& request) override {
    try {
      return run(request);
    } catch (const TooLarge& error) {
      return {Reason::TooLarge, error.what()};
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Input) throw;
      // A damaged file is an error, not a reason to leave a call alone.
      for (const Value* read : request.reads) {
        if (read->tensorType() != nullptr) request.lookup(*read).asTensor().storage->check();
      }
      return {Reason::Failed, error.what()};
    }
  }

 private:
  Outcome run(const Request& request) {
    const Node& call = request.call;
    const Effects& effects = analysis_.effects(call);
    if (!effects.isView()) checkSizes(request);
    for (const Value* written : effects.writes) {
      if (programStorages_.contains(request.lookup(*written).asTensor().storage.get()))
        throw inputError("it would write to a stored tensor");
    }
    if (dependsOnDefaultDType(call, request.lookup)) return {Reason::DefaultDType};
    std::vector<Datum> results =
        interpreter_.evaluate(call, request.lookup, {request.autocast, mostBytes_, true});
    for (size_t i = 0; i < results.size(); ++i) {
      const Value& result = *call.results()[i];
      // Kernels may leave out what only their backward needs, as embedding_bag does.
      const bool isSpare = i > 0 && !result.isUsed() && !result.isPinned();
      if (isSpare || effects.isCheck || agrees(results[i], result)) continue;
      return {Reason::Mismatch,
              fmt::format("{} for {}", toString(results[i]), toString(result.type()))};
    }
    return {.results = std::move(results)};
  }

  /// A comparison of integers with a float is run under each default dtype to find this out.
  bool dependsOnDefaultDType(const Node& node, Interpreter::Lookup lookup) {
    if (showsUnusualDefaultDType(node)) return true;
    if (!comparesInDefaultDType(node)) return false;
    if (!analysis_.effects(node).writes.empty()) return true;
    const auto under = [&](DType dtype) {
      const CallOptions options{.mostBytes = mostBytes_, .defaultDType = dtype};
      return interpreter_.evaluate(node, lookup, options).at(0).asTensor();
    };
    const Tensor usual = under(DType::Float32);
    return std::ranges::any_of(std::array{DType::Float64, DType::Float16, DType::BFloat16},
                               [&](DType other) { return !haveSameElements(usual, under(other)); });
  }

  /// Throws TooLarge if an operand or a recorded result has too many elements. That also stops a
  /// call that would take too long on a huge broadcast.
  void checkSizes(const Request& request) const {
    const auto check = [&](const Tensor& tensor) {
      if (std::cmp_less_equal(tensor.bytes(), mostBytes_)) return;
      throw TooLarge(fmt::format("{} is {}, and the limit is {}", toString(tensor),
                                 formatSize(tensor.bytes()),
                                 formatSize(static_cast<int64_t>(mostBytes_))));
    };
    for (const Value* read : request.reads) {
      if (read->tensorType() != nullptr) check(request.lookup(*read).asTensor());
    }
    for (const auto& result : request.call.results()) {
      if (const TensorType* type = result->tensorType()) check(type->blank().value_or(Tensor()));
    }
  }

  const Analysis& analysis_;
  Interpreter interpreter_;
  uint64_t mostBytes_ = limits::kFoldBytes;
  std::unordered_set<const Storage*> programStorages_;
};

}  // namespace

std::unique_ptr<Evaluator> kernelEvaluator(Rewriter& rewriter) {
  return std::make_unique<KernelEvaluator>(rewriter);
}

}  // namespace pt2opt
