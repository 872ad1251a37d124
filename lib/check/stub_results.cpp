#include "check/stub_results.h"

#include <algorithm>
#include <random>

#include "ir/ops/wrapped_call.h"
#include "run/signature.h"

namespace pt2opt {
namespace {

/// Makes up the results of a stubbed call. Operators such as `nms` pick some rows of an argument,
/// and return their indexes. So a size that depends on data is at most `rows`, the fewest that an
/// argument has, and the integers in a result of such a size are valid indexes.
class ResultMaker {
 public:
  ResultMaker(const Program& program, SymbolValues symbols, int64_t rows, uint64_t seed,
              Backend& backend)
      : program_(program),
        symbols_(std::move(symbols)),
        rows_(rows),
        random_(seed),
        backend_(backend) {}

  Datum make(const Value& result) {
    if (const auto* scalar = std::get_if<ScalarType>(&result.type())) {
      if (!scalar->expr) return {scalar->value};
      if (scalar->kind == ScalarType::Kind::Float) return {normal_(random_)};
      if (scalar->kind == ScalarType::Kind::Bool) return {random_() % 2 != 0};
      return {valueOf({0, scalar->expr})};
    }
    const TensorType* type = result.tensorType();
    if (type == nullptr || type->layout != Layout::Strided)
      throw inputError("a stub can give only numbers and dense tensors");
    Dims sizes;
    bool picksRows = false;
    for (const SymInt& size : type->sizes) {
      sizes.push_back(valueOf(size));
      picksRows |= size.expr && std::ranges::any_of(size.expr->symbols(), isDataDependent);
    }
    const uint64_t choices = picksRows && rows_ < 2 ? 1 : 2;
    return {inRecordedLayout(makeTensor(type->dtype, sizes, choices), *type)};
  }

 private:
  int64_t valueOf(const SymInt& size) {
    if (!size.expr) return size.value;
    for (const std::string_view symbol : size.expr->symbols()) {
      const auto found = program_.ranges.find(symbol);
      const Range range = found != program_.ranges.end() ? found->second : Range();
      const int64_t atMost = std::min(rows_, range.max.value_or(rows_));
      symbols_.emplace(symbol, std::max(atMost, range.min.value_or(atMost)));
    }
    return size.expr->evaluate(symbols_).value_or(rows_);
  }

  /// An integer is one of the first `choices` numbers.
  Tensor makeTensor(DType dtype, const Dims& sizes, uint64_t choices) {
    Tensor doubles{DType::Float64, Geometry::contiguous(sizes)};
    if (!doubles.geometry.isValid() || std::cmp_greater(doubles.bytes(), limits::kRunBytes))
      throw inputError("a stub cannot give a result of the sizes " + toString(sizes));
    const Bytes bytes = Bytes::zeros(doubles.bytes());
    std::generate_n(reinterpret_cast<double*>(bytes.data()), doubles.geometry.numel(), [&] {
      return isInexact(dtype) ? normal_(random_) : static_cast<double>(random_() % choices);
    });
    doubles.storage = memoryStorage(bytes);
    return backend_.cast({doubles}, dtype).asTensor();
  }

  const Program& program_;
  SymbolValues symbols_;
  int64_t rows_;
  std::mt19937_64 random_;
  std::normal_distribution<double> normal_;
  Backend& backend_;
};

}  // namespace

std::vector<Datum> makeUpResults(const Program& program, const Node& node,
                                 Interpreter::Lookup lookup, SymbolValues symbols, uint64_t seed,
                                 Backend& backend) {
  constexpr int64_t kMostRows = 5;
  int64_t rows = kMostRows;
  node.forEachOperand([&](const Value& operand) {
    const Datum datum = lookup(operand);
    const Tensor* tensor = datum.tensor();
    if (tensor != nullptr && !tensor->geometry.sizes.empty() && &operand != tokenOf(node))
      rows = std::min(rows, tensor->geometry.sizes.front());
  });
  ResultMaker maker(program, std::move(symbols), rows, seed, backend);
  std::vector<Datum> results;
  for (const auto& result : node.results()) results.push_back(maker.make(*result));
  return results;
}

}  // namespace pt2opt
