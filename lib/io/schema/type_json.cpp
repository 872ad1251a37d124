#include "io/schema/type_json.h"

#include <array>
#include <limits>

#include "io/schema/tags.h"
#include "support/limits.h"

namespace pt2opt {
namespace {

int readCode(JsonValue& json) {
  const int64_t code = json.integer();
  if (code < 0 || code > std::numeric_limits<int>::max()) throw json.error("is out of range");
  return static_cast<int>(code);
}

DType readDType(JsonValue& json, const Origin& origin) {
  const int code = readCode(json);
  for (const auto& [edgeCode, dtype] : schema::kEdgeDTypes) {
    if (origin.isEdge() && edgeCode == code) return dtype;
  }
  return static_cast<DType>(code);
}

int codeOf(DType wanted, const Origin& origin) {
  for (const auto& [edgeCode, dtype] : schema::kEdgeDTypes) {
    if (origin.isEdge() && dtype == wanted) return edgeCode;
  }
  return static_cast<int>(wanted);
}

Device readDevice(JsonValue& json) {
  Device device;
  json.members([&](std::string_view key, JsonValue& member) {
    if (key == "type") device.type = member.string();
    if (key == "index" && !member.isNull()) device.index = member.integer();
  });
  return device;
}

Complex readComplex(JsonValue& json) {
  Complex number;
  json.members([&](std::string_view key, JsonValue& member) {
    if (key == "real") number.real = member.real();
    if (key == "imag") number.imag = member.real();
  });
  return number;
}

Literal readNumber(std::string_view tag, JsonValue& body, const Origin& origin) {
  std::optional<Literal> number = readLiteral(tag, body, origin);
  if (!number || !toReal(*number)) throw body.error("expected a number or an expression");
  return *number;
}

std::shared_ptr<const SymExpr> readExpr(JsonValue& json, const Origin& origin, ExprPool& pool) {
  auto expr = std::make_shared<SymExpr>();
  json.members([&](std::string_view key, JsonValue& member) {
    if (key == "expr_str") expr->text = member.string();
    if (key != "hint" || member.isNull()) return;
    member.variant(
        [&](std::string_view tag, JsonValue& body) { expr->hint = readNumber(tag, body, origin); });
  });
  json.require(!expr->text.empty(), "expr_str");
  return pool.try_emplace(toString(expr->hint) + " " + expr->text, expr).first->second;
}

SymInt readSymInt(JsonValue& json, const Origin& origin, ExprPool& pool) {
  SymInt number;
  json.variant([&](std::string_view tag, JsonValue& body) {
    if (tag == "as_expr") {
      number.expr = readExpr(body, origin, pool);
    } else {
      number.value = body.integer();
    }
  });
  return number;
}

std::vector<SymInt> readSymInts(JsonValue& json, const Origin& origin, ExprPool& pool) {
  std::vector<SymInt> numbers;
  json.items([&](JsonValue& item) {
    if (numbers.size() == limits::kTensorRank) throw json.error("has too many dimensions");
    numbers.push_back(readSymInt(item, origin, pool));
  });
  return numbers;
}

}  // namespace

std::optional<Literal> readLiteral(std::string_view tag, JsonValue& body, const Origin& origin) {
  if (tag == "as_int") {
    const std::optional<WideInteger> wide = body.wideInteger();
    return wide ? Literal(*wide) : Literal(body.integer());
  }
  if (tag == "as_float") return body.real();
  if (tag == "as_bool") return body.boolean();
  if (tag == "as_none") return None();
  if (tag == "as_string") return std::string(body.string());
  if (tag == "as_scalar_type") return readDType(body, origin);
  if (tag == "as_memory_format") return static_cast<MemoryFormat>(readCode(body));
  if (tag == "as_layout") return static_cast<Layout>(readCode(body));
  if (tag == "as_device") return readDevice(body);
  if (tag == "as_complex") return readComplex(body);
  return std::nullopt;
}

TensorType readTensorType(JsonValue& json, const Origin& origin, ExprPool& pool) {
  TensorType type;
  bool hasDType = false;
  bool hasSizes = false;
  type.passthrough = json.knownMembers([&](std::string_view key, JsonValue& member) {
    hasDType |= key == "dtype";
    hasSizes |= key == "sizes";
    if (key == "dtype")
      type.dtype = readDType(member, origin);
    else if (key == "sizes")
      type.sizes = readSymInts(member, origin, pool);
    else if (key == "strides")
      type.strides = readSymInts(member, origin, pool);
    else if (key == "storage_offset")
      type.offset = readSymInt(member, origin, pool);
    else if (key == "requires_grad")
      type.requiresGrad = member.boolean();
    else if (key == "device")
      type.device = readDevice(member);
    else if (key == "layout")
      type.layout = static_cast<Layout>(readCode(member));
    else
      return false;
    return true;
  });
  json.require(hasDType, "dtype");
  json.require(hasSizes, "sizes");
  return type;
}

ScalarType readScalarType(JsonValue& json, ScalarType::Kind kind, const Origin& origin,
                          ExprPool& pool) {
  ScalarType type{.kind = kind};
  json.variant([&](std::string_view tag, JsonValue& body) {
    if (tag == "as_expr") {
      type.expr = readExpr(body, origin, pool);
    } else {
      type.value = readNumber(tag, body, origin);
    }
  });
  return type;
}

Tensor readTensorMeta(JsonValue& json, const Origin& origin) {
  ExprPool pool;
  const TensorType type = readTensorType(json, origin, pool);
  std::optional<Geometry> geometry = type.geometry();
  if (!geometry) {
    throw json.error(
        "its sizes, strides or offset are negative, symbolic, unequal in number or too large");
  }
  return {type.dtype, std::move(*geometry), nullptr, type.device, type.requiresGrad};
}

void TypeWriter::write(const Literal& literal) {
  constexpr std::array kTags = {"as_none",    "as_bool",   "as_int",         "as_float",
                                "as_complex", "as_string", "as_scalar_type", "as_memory_format",
                                "as_layout",  "as_device", "as_int"};
  static_assert(kTags.size() == std::variant_size_v<Literal>);
  json_.variant(kTags.at(literal.index()), [&] { writeBody(literal); });
}

void TypeWriter::writeBody(const Literal& literal) {
  // Old schemas write None as `[]` and Infinity bare.
  const bool terse = origin_.hasOldSchema();
  std::visit(Overloaded{
                 [&](None) { json_.raw(terse ? "[]" : "true"); },
                 [&](bool flag) { json_.boolean(flag); },
                 [&](int64_t number) { json_.integer(number); },
                 [&](const WideInteger& number) { json_.raw(number.digits); },
                 [&](double number) { json_.real(number, terse); },
                 [&](const std::string& text) { json_.string(text); },
                 [&](DType dtype) { json_.integer(codeOf(dtype, origin_)); },
                 [&](MemoryFormat format) { json_.integer(static_cast<int>(format)); },
                 [&](Layout layout) { json_.integer(static_cast<int>(layout)); },
                 [&](Complex number) {
                   json_.object([&] {
                     json_.key("real").real(number.real);
                     json_.key("imag").real(number.imag);
                   });
                 },
                 [&](const Device& device) {
                   json_.object([&] {
                     json_.key("type").string(device.type);
                     device.index ? json_.key("index").integer(*device.index)
                                  : writeAbsent("index");
                   });
                 },
             },
             literal);
}

void TypeWriter::write(const TensorType& type) {
  const auto writeNumber = [&](const SymInt& number) { write(number); };
  json_.object(
      [&] {
        json_.key("dtype").integer(codeOf(type.dtype, origin_));
        json_.key("sizes").array(type.sizes, writeNumber);
        json_.key("requires_grad").boolean(type.requiresGrad);
        json_.key("device");
        writeBody(type.device);
        json_.key("strides").array(type.strides, writeNumber);
        json_.key("storage_offset");
        write(type.offset);
        json_.key("layout").integer(static_cast<int>(type.layout));
      },
      type.passthrough);
}

void TypeWriter::write(const ScalarType& type) {
  type.expr ? write(*type.expr) : write(type.value);
}

void TypeWriter::write(const SymInt& number) {
  number.expr ? write(*number.expr) : write(Literal(number.value));
}

void TypeWriter::write(const SymExpr& expr) {
  json_.variant("as_expr", [&] {
    json_.object([&] {
      json_.key("expr_str").string(expr.text);
      if (std::holds_alternative<None>(expr.hint)) {
        writeAbsent("hint");
      } else {
        json_.key("hint");
        write(expr.hint);
      }
    });
  });
}

void TypeWriter::writeAbsent(std::string_view key) {
  if (!origin_.hasOldSchema()) json_.key(key).null();
}

}  // namespace pt2opt
