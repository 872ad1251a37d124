#include "infer/probe.h"

#include <algorithm>
#include <bit>

#include "eval/interpreter.h"
#include "ir/symbolic/algebra.h"

namespace pt2opt {
namespace {

using Effort = ProbeOptions::Effort;

/// What operands are filled with, in the order in which it is tried. Such small numbers are valid
/// as indices into most tensors.
enum class Filling : uint8_t { Zeros, Mixed, Ones, Twos };

/// Only this many elements are filled in. The rest stay zeros, which cost no memory.
constexpr int64_t kFilledElements = 1 << 16;
/// Up to this size of its operands, a kernel is run just to see how it lays its result out.
constexpr int64_t kLayoutProbeBytes = 32 << 20;

/// 2, 1, 0, 2, 0, 1, ...: the steps of the Thue-Morse sequence. No run of them is followed by
/// itself, so the rows of a tensor differ whatever their length.
double mixedElement(uint64_t index) {
  return 1 + (std::popcount(index + 1) % 2) - (std::popcount(index) % 2);
}

ProbeOutcome failure(Verdict verdict, std::string cause) {
  return {.verdict = verdict, .cause = std::move(cause)};
}

void forEachTensor(Datum& datum, FunctionRef<void(Tensor&)> visit) {
  if (Tensor* tensor = datum.tensor()) visit(*tensor);
  if (auto* items = std::get_if<std::vector<Datum>>(&datum.content)) {
    for (Datum& item : *items) forEachTensor(item, visit);
  }
}

void forEachTensor(Backend::Arguments& arguments, FunctionRef<void(Tensor&)> visit) {
  for (std::optional<Datum>& argument : arguments) {
    if (argument) forEachTensor(*argument, visit);
  }
}

void fill(Tensor& tensor, Filling filling, Backend& backend) {
  const int64_t count = std::min(tensor.geometry.span(), kFilledElements);
  if (filling == Filling::Zeros || count == 0) return;
  // Fractions are valid as probabilities too.
  const double unit = isInexact(tensor.dtype) ? 0.25 : 1;
  std::string doubles;
  for (int64_t i = 0; i < count; ++i)
    doubles += bytesOf(filling == Filling::Mixed  ? unit * mixedElement(i)
                       : filling == Filling::Ones ? 1.0
                                                  : 2.0);
  const Datum elements =
      backend.cast({Tensor::fromBytes(DType::Float64, {count}, doubles)}, tensor.dtype);
  const Bytes bytes = Bytes::zeros(tensor.storage->size());
  std::ranges::copy(elements.asTensor().storage->read().view(),
                    bytes.data() + (tensor.geometry.offset * itemSize(tensor.dtype)));
  tensor.storage = memoryStorage(bytes);
}

ProbeOutcome observe(const std::vector<Datum>& returned) {
  ProbeOutcome seen;
  const auto add = [&](Datum datum) {
    Tensor* tensor = datum.tensor();
    if (tensor != nullptr) tensor->storage = nullptr;
    const size_t rank = tensor != nullptr ? tensor->geometry.sizes.size() : 0;
    seen.results.push_back({std::move(datum), std::vector<Dims>(rank)});
  };
  for (const Datum& datum : returned) {
    if (const std::vector<Datum>* items = datum.list()) {
      seen.returns.push_back({Return::Form::List, items->size()});
      std::ranges::for_each(*items, add);
    } else if (isNone(datum.literal())) {
      seen.returns.push_back({Return::Form::Absent, 0});
    } else {
      seen.returns.emplace_back();
      add(datum);
    }
  }
  return seen;
}

/// Returns `later`, with the sizes in which it differs from `earlier`, and all numbers, marked as
/// depending on data.
ProbeOutcome withDifferences(const ProbeOutcome& earlier, ProbeOutcome later) {
  if (earlier.results.size() != later.results.size())
    return failure(Verdict::Unknown, "the number of its results depends on data");
  for (size_t i = 0; i < later.results.size(); ++i) {
    ProbeOutcome::Result& result = later.results[i];
    const Tensor* before = earlier.results[i].datum.tensor();
    result.isFromData = before == nullptr;
    if (result.isFromData) continue;
    const Dims& sizes = result.datum.asTensor().geometry.sizes;
    if (before->geometry.sizes.size() != sizes.size())
      return failure(Verdict::Unknown, "the rank of its result depends on data");
    for (size_t dim = 0; dim < sizes.size(); ++dim) {
      if (before->geometry.sizes[dim] != sizes[dim])
        result.varyingSizes[dim] = {before->geometry.sizes[dim], sizes[dim]};
    }
  }
  return later;
}

/// Runs the CPU kernel on the first two fillings that it accepts, and compares what they give.
ProbeOutcome runOnFillings(const Node& call, const OperatorSchema& schema,
                           const Backend::Arguments& blanks, const ProbeOptions& options,
                           Backend& backend) {
  std::optional<ProbeOutcome> first;
  std::string refusal;
  for (const Filling filling : {Filling::Zeros, Filling::Mixed, Filling::Ones, Filling::Twos}) {
    Backend::Arguments arguments = blanks;
    forEachTensor(arguments, [&](Tensor& tensor) { fill(tensor, filling, backend); });
    try {
      ProbeOutcome seen =
          observe(backend.call(schema, arguments, {options.autocast, options.mostBytes}));
      if (options.effort == Effort::OneFilling) return seen;
      if (!first) {
        first = std::move(seen);
        continue;
      }
      seen = withDifferences(*first, std::move(seen));
      if (schema.sizesDependOnData && !seen.dependsOnData()) break;
      return seen;
    } catch (const NoKernel&) {
      throw;
    } catch (const TooLarge&) {
      throw;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Input) throw;
      if (refusal.empty()) refusal = error.what();
    }
  }
  if (!first) return failure(Verdict::Refused, refusal);
  // Zeros are the only valid indices into a dimension of size 1, so there is nothing to compare.
  const bool followsSizes = has(call, Trait::OneFormula) && !schema.sizesDependOnData;
  return followsSizes ? *first : failure(Verdict::Unknown, "its sizes may depend on data");
}

/// A blank that is laid out as a copy of `blank` would be. All blanks are on one device, where a
/// transfer would keep the gaps and repeats of its operand.
Datum blankCopyOf(const Datum& blank, Backend& backend) {
  const OperatorSchema& clone = *backend.schema("aten.clone.default");
  const auto copies = backend.callMeta(clone, {blank, std::nullopt});
  if (!copies) return blank;
  return {Tensor::blank(blank.asTensor().dtype, copies->front().asTensor().geometry)};
}

/// Attention has no meta kernel in C++, and on long sequences its real one takes minutes. The type
/// of its result does not depend on how many keys there are, so a few will do.
void keepFewKeys(Backend::Arguments& blanks) {
  constexpr int64_t kFewKeys = 16;
  const auto sizeOf = [&](size_t place, size_t fromEnd) -> int64_t* {
    Tensor* tensor = blanks[place] ? blanks[place]->tensor() : nullptr;
    if (tensor == nullptr || tensor->geometry.sizes.size() < fromEnd) return nullptr;
    return &*(tensor->geometry.sizes.end() - static_cast<ptrdiff_t>(fromEnd));
  };
  int64_t* keys = sizeOf(1, 2);
  int64_t* values = sizeOf(2, 2);
  int64_t* masked = sizeOf(3, 1);
  if (masked != nullptr && *masked == 1) masked = nullptr;
  // Sizes that disagree stay, so that the kernel refuses them.
  if (keys == nullptr || values == nullptr || *keys != *values ||
      (masked != nullptr && *masked != *keys))
    return;
  *keys = *values = std::min(*keys, kFewKeys);
  if (masked != nullptr) *masked = *keys;
}

ProbeOutcome run(const Node& call, const OperatorSchema& schema, const SymbolValues& symbols,
                 ProbeOptions options, Backend& backend) {
  const auto bound = schema.bind(call);
  if (!bound || schema.isExternal) throw NoKernel("pt2opt cannot run it");
  Backend::Arguments blanks(bound->size());
  for (size_t i = 0; i < blanks.size(); ++i) {
    if ((*bound)[i] != nullptr)
      blanks[i] =
          toDatum(*(*bound)[i], [&](const Value& value) { return blankOf(value, symbols); });
  }
  if (options.isTransfer) blanks[0] = blankCopyOf(blanks[0].value(), backend);
  if (atenName(call) == "scaled_dot_product_attention") keepFewKeys(blanks);
  int64_t largest = 0;
  forEachTensor(blanks, [&](const Tensor& tensor) {
    largest = std::max({largest, tensor.bytes(), tensor.storage->size()});
  });

  // Autocast leaves meta tensors alone, and a user's kernel may read the bytes that they lack.
  if (const auto returned =
          options.autocast || schema.isLoaded ? std::nullopt : backend.callMeta(schema, blanks)) {
    if (!has(call, Trait::OwnLayout) || largest > kLayoutProbeBytes ||
        options.effort == Effort::MetaOnly)
      return observe(*returned);
    options.effort = Effort::OneFilling;
    const ProbeOutcome real = runOnFillings(call, schema, blanks, options, backend);
    return real.verdict == Verdict::Known ? real : observe(*returned);
  }
  if (options.effort == Effort::MetaOnly) throw NoKernel("it has no meta kernel");
  // Blank operands cost nothing unless they are read, as a large table of embeddings is not.
  constexpr uint64_t kUnreadRatio = 16;
  if (std::cmp_greater(largest, kUnreadRatio * options.mostBytes))
    throw TooLarge("it has no meta kernel, and is too large to run");
  if (has(call, Trait::PerChannelVectors)) {
    try {
      checkChannels(schema, blanks);
    } catch (const Error& error) {
      return failure(Verdict::Refused, error.what());
    }
  }
  return runOnFillings(call, schema, blanks, options, backend);
}

}  // namespace

Datum blankOf(const Value& value, const SymbolValues& symbols) {
  const auto fail = [&](const std::string& why) {
    return NoKernel("'" + value.name() + "' " + why);
  };
  if (const auto* literal = std::get_if<Literal>(&value.type())) return {*literal};
  if (const auto* scalar = std::get_if<ScalarType>(&value.type())) {
    const auto number =
        scalar->expr ? evaluate(scalar->expr->parsed().root, symbols) : scalar->value;
    if (!number) throw fail("is an expression that pt2opt cannot evaluate");
    return {*number};
  }
  const TensorType* type = value.tensorType();
  if (type == nullptr || type->layout != Layout::Strided || !isKnown(type->dtype))
    throw fail("is not a plain tensor");
  Geometry geometry{.offset = evaluate(type->offset, symbols).value_or(0)};
  for (const SymInt& size : type->sizes)
    geometry.sizes.push_back(evaluate(size, symbols).value_or(-1));
  for (const SymInt& stride : type->strides)
    geometry.strides.push_back(evaluate(stride, symbols).value_or(-1));
  if (!geometry.isValid()) throw fail("has sizes that pt2opt cannot evaluate");
  Tensor tensor = Tensor::blank(type->dtype, std::move(geometry));
  tensor.requiresGrad = type->requiresGrad;
  return {std::move(tensor)};
}

bool ProbeOutcome::dependsOnData() const {
  return std::ranges::any_of(results, [](const Result& result) {
    return result.isFromData || !std::ranges::all_of(result.varyingSizes, &Dims::empty);
  });
}

ProbeOutcome probe(const Node& call, const OperatorSchema& schema, const SymbolValues& symbols,
                   const ProbeOptions& options, Backend& backend) {
  try {
    return run(call, schema, symbols, options, backend);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Input) throw;
    return failure(Verdict::Unknown, error.what());
  }
}

}  // namespace pt2opt
