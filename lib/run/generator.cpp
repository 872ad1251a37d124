#include "run/generator.h"

#include "run/random_data.h"

namespace pt2opt {
namespace {

class Generator {
 public:
  Generator(Backend& backend, SymbolValues symbols, SampleUse use)
      : backend_(backend), symbols_(std::move(symbols)), use_(use) {
    backend.seed(0);
  }

  Datum make(const Value& input, const Datum* sample) {
    if (const auto* literal = std::get_if<Literal>(&input.type())) return {*literal};
    if (const auto* scalar = std::get_if<ScalarType>(&input.type())) {
      if (!scalar->expr) return {scalar->value};
      const std::optional<int64_t> integer = scalar->expr->evaluate(symbols_);
      return {integer ? Literal(*integer) : scalar->expr->hint};
    }
    const TensorType* type = input.tensorType();
    if (type == nullptr || type->device.isMeta()) return Datum::unknown();
    Dims sizes;
    for (const SymInt& size : type->sizes)
      sizes.push_back(size.expr ? size.expr->evaluate(symbols_).value_or(2) : size.value);
    const Tensor* original = sample != nullptr ? sample->tensor() : nullptr;
    const bool hasSample =
        original != nullptr && original->hasValues() && original->geometry.numel() > 0;
    if (hasSample && use_ == SampleUse::Elements) return tiled(*original, sizes);
    const Filling filling = isInexact(type->dtype) ? Filling::Normal : Filling::Round;
    const Datum drawn =
        backend_.cast(randomData(backend_, type->dtype, sizes, filling), type->dtype);
    const bool isLongRow = !sizes.empty() && sizes.back() > kBinaryPlaces;
    return hasSample && isLongRow && numberKind(type->dtype) == NumberKind::Integer
               ? spread(drawn, tiled(*original, sizes))
               : drawn;
  }

 private:
  /// How many integers at the start of a row stay 0 or 1, which are the usual ids of padding.
  static constexpr int64_t kBinaryPlaces = 16;

  /// Returns `binary` with each integer past `kBinaryPlaces` drawn anew, from 0 to its element of
  /// `bounds` so that an index stays valid. A long text of just two different tokens would make the
  /// sums of a model round many times worse than any real text.
  Datum spread(const Datum& binary, const Datum& bounds) {
    const Datum most =
        backend_.apply("aten.clamp", {backend_.cast(bounds, DType::Float64), 1.0, 0x1p31});
    const Datum choices = backend_.apply("aten.add.Scalar", {most, 1.0});
    const Datum wide =
        backend_.apply("aten.mul.Tensor", {choices, backend_.apply("aten.rand_like", {choices})});
    const Datum places = backend_.apply("aten.arange", {binary.asTensor().geometry.sizes.back()});
    const Datum isEarly = backend_.apply("aten.lt.Scalar", {places, kBinaryPlaces});
    const Datum mixed =
        backend_.apply("aten.where.self", {isEarly, backend_.cast(binary, DType::Float64), wide});
    return backend_.cast(mixed, binary.asTensor().dtype);
  }

  Datum tiled(const Tensor& sample, const Dims& sizes) {
    Dims repeats;
    for (size_t dim = 0; dim < sizes.size(); ++dim) {
      repeats.push_back((sizes[dim] / sample.geometry.sizes[dim]) +
                        (sizes[dim] % sample.geometry.sizes[dim] != 0 ? 1 : 0));
    }
    Tensor cropped = backend_.apply("aten.repeat", {sample, repeats}).asTensor();
    cropped.geometry.sizes = sizes;
    return backend_.apply("aten.clone", {cropped, MemoryFormat::Contiguous});
  }

  Backend& backend_;
  SymbolValues symbols_;
  SampleUse use_;
};

}  // namespace

std::vector<Datum> makeUpInputs(const Program& program, Backend& backend,
                                const SymbolValues& symbols, const std::vector<Datum>& samples,
                                SampleUse use) {
  Generator generator(backend, symbols, use);
  std::vector<Datum> data;
  for (const Value* input : program.inputsOfKind(InputKind::User))
    data.push_back(generator.make(*input, samples.empty() ? nullptr : &samples[data.size()]));
  return data;
}

}  // namespace pt2opt
