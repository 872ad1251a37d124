#include "measure/example.h"

#include "ir/symbolic/symbols.h"
#include "support/sizes.h"

namespace pt2opt {

Example::Example(const Program& program) : symbols_(exampleSymbols(program)) {}

std::optional<Geometry> Example::geometryOf(const Value& value) const {
  const TensorType* type = value.tensorType();
  if (type == nullptr) return std::nullopt;
  if (std::optional<Geometry> hinted = usesHints_ ? type->exampleGeometry() : type->geometry())
    return hinted;
  // A hint may be missing, as for a size that was written by hand.
  Type filled = *type;
  substitute(filled, symbols_);
  return std::get<TensorType>(filled).exampleGeometry();
}

int64_t Example::bytesOf(const Value& value) const {
  const std::optional<Geometry> geometry = geometryOf(value);
  return geometry ? saturatingMultiply(geometry->span(), itemSize(value.tensorType()->dtype)) : 0;
}

}  // namespace pt2opt
