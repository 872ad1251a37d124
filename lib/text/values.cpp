#include "text/values.h"

#include <fmt/format.h>

#include <cmath>
#include <utility>

#include "ir/tensor/relayout.h"
#include "support/text.h"
#include "text/text.h"
#include "text/words.h"

namespace pt2opt::text {
namespace {

constexpr int64_t kMostPrinted = 4096;

/// Calls `visit` with a zero of the C++ type for `dtype`, and says whether there is one.
template <class Visit>
bool withElementType(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::Float32: visit(float{}); return true;
    case DType::Float64: visit(double{}); return true;
    case DType::Int8: visit(int8_t{}); return true;
    case DType::Int16: visit(int16_t{}); return true;
    case DType::Int32: visit(int32_t{}); return true;
    case DType::Int64: visit(int64_t{}); return true;
    case DType::Bool:
    case DType::UInt8: visit(uint8_t{}); return true;
    case DType::UInt16: visit(uint16_t{}); return true;
    case DType::UInt32: visit(uint32_t{}); return true;
    default: return false;
  }
}

/// The text of each element; nothing if one would not read back with the same bits.
std::optional<std::vector<std::string>> spellElements(const Tensor& tensor) {
  std::string bytes;
  streamElements(tensor, [&](std::string_view piece) { bytes += piece; });
  std::vector<std::string> spelt;
  bool isExact = true;
  const bool hasType = withElementType(tensor.dtype, [&]<class Element>(Element) {
    for (size_t at = 0; at < bytes.size(); at += sizeof(Element)) {
      const auto element = loadNumber<Element>(&bytes[at]);
      spelt.push_back(fmt::format("{}", element));
      if (spelt.back() == "-0") spelt.back() = "-0.0";
      if constexpr (std::is_floating_point_v<Element>)
        isExact &=
            bytesOf(static_cast<Element>(parseReal(spelt.back()).value_or(0))) == bytesOf(element);
      else
        isExact &= tensor.dtype != DType::Bool || element <= 1;
    }
  });
  return hasType && isExact ? std::optional(std::move(spelt)) : std::nullopt;
}

/// The dtype that elements are read as, before any cast.
DType readAs(DType dtype) {
  if (withElementType(dtype, [](auto) {})) return dtype;
  return numberKind(dtype) == NumberKind::Complex ? DType::Complex128
         : isInexact(dtype)                       ? DType::Float64
                                                  : DType::Int64;
}

/// Appends `literal` to `bytes` as one element of `dtype`. False if `dtype` cannot hold it.
bool appendElement(std::string& bytes, const Literal& literal, DType dtype) {
  const std::optional<double> real = toReal(literal);
  if (dtype == DType::Complex128) {
    const auto* number = std::get_if<Complex>(&literal);
    bytes += bytesOf(number != nullptr ? *number : Complex{real.value_or(0)});
    return number != nullptr || real;
  }
  const auto* flag = std::get_if<bool>(&literal);
  const Literal number = flag != nullptr ? Literal(int64_t{*flag}) : literal;
  const auto* integer = std::get_if<int64_t>(&number);
  bool fits = false;
  withElementType(dtype, [&]<class Element>(Element element) {
    if constexpr (std::is_floating_point_v<Element>) {
      element = static_cast<Element>(real.value_or(0));
      fits = real && std::isinf(element) == std::isinf(*real);
    } else {
      fits = integer != nullptr && std::in_range<Element>(*integer) &&
             (dtype != DType::Bool || *integer <= 1);
      if (fits) element = static_cast<Element>(*integer);
    }
    bytes += bytesOf(element);
  });
  return fits;
}

/// Whether casting `literal` to `dtype`, from the wider dtype that it is read as, would spoil it.
bool overflowsInCast(const Literal& literal, DType dtype) {
  const double number = toReal(literal).value_or(0);
  // Halfway between the largest finite number and the next power of two.
  const double limit = dtype == DType::Float16 ? 0x1.ffep15 : 0x1.ffp127;
  if (dtype == DType::Float16 || dtype == DType::BFloat16)
    return std::isfinite(number) && std::abs(number) >= limit;
  return dtype == DType::UInt64 && number < 0;
}

/// Visits each element of a list that is flat, or nests as `sizes` say.
void forEachElement(Cursor& cursor, const Dims& sizes,
                    FunctionRef<void(Place, const Literal&)> visit) {
  cursor.expect("[");
  // How many items each open list has so far.
  for (Dims counts = {0};;) {
    cursor.skipEmptyLines();
    const Place place = cursor.place();
    if (cursor.take("[")) {
      if (counts.size() >= sizes.size())
        throw cursor.error(place, "the lists nest deeper than the tensor's rank");
      counts.push_back(0);
      continue;
    }
    if (cursor.take("]")) {
      if (counts.size() == 1) return;
      if (const int64_t wanted = sizes[counts.size() - 1]; counts.back() != wanted)
        throw cursor.error(
            place, fmt::format("this list has {}, not {}", counted(counts.back(), "item"), wanted));
      counts.pop_back();
    } else if (const std::optional<Literal> element = takeLiteral(cursor)) {
      visit(place, *element);
    } else {
      throw cursor.expected("a number or ']'");
    }
    ++counts.back();
    cursor.skipEmptyLines();
    if (!cursor.take(",") && cursor.peek() != ']') throw cursor.expected("',' or ']'");
  }
}

}  // namespace

bool fitsInline(const Tensor& tensor) {
  return tensor.hasValues() && !tensor.device.isMeta() && tensor.geometry.numel() <= kMostPrinted &&
         coversStorage(tensor) && spellElements(tensor);
}

std::string spellValues(const Tensor& tensor) {
  return "[" + join(spellElements(tensor).value_or(std::vector<std::string>()), ", ") + "]";
}

Tensor takeValues(Cursor& cursor, const Type& type, const std::function<Backend&()>& backend) {
  const Place start = cursor.place();
  const auto* wanted = std::get_if<TensorType>(&type);
  const std::optional<Geometry> geometry = wanted != nullptr ? wanted->geometry() : std::nullopt;
  if (!geometry || !geometry->isDense() || geometry->offset != 0 || !isKnown(wanted->dtype) ||
      wanted->device.isMeta() || wanted->layout != Layout::Strided) {
    throw cursor.error(start,
                       "only a plain tensor with fixed sizes and no gaps can have values here",
                       "put them in a safetensors file beside the text");
  }
  const DType read = readAs(wanted->dtype);
  std::string bytes;
  int64_t count = 0;
  forEachElement(cursor, geometry->sizes, [&](Place place, const Literal& element) {
    ++count;
    if (appendElement(bytes, element, read) && !overflowsInCast(element, wanted->dtype)) return;
    throw cursor.error(place, fmt::format("{} cannot hold this value", nameOf(wanted->dtype)));
  });
  if (count != geometry->numel()) {
    throw cursor.error(start, fmt::format("{} has {}, not {}", toString(type),
                                          counted(geometry->numel(), "element"), count));
  }
  Tensor tensor = Tensor::fromBytes(read, geometry->sizes, bytes);
  if (read != wanted->dtype) tensor = backend().cast({tensor}, wanted->dtype).asTensor();
  tensor = withStrides(tensor, geometry->strides);
  tensor.device = wanted->device;
  tensor.requiresGrad = wanted->requiresGrad;
  return tensor;
}

}  // namespace pt2opt::text
