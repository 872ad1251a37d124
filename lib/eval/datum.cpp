#include "eval/datum.h"

#include "support/error.h"
#include "support/text.h"

namespace pt2opt {

Datum Datum::of(const Dims& numbers) {
  std::vector<Datum> items;
  items.reserve(numbers.size());
  for (const int64_t number : numbers) items.push_back({Literal(number)});
  return {std::move(items)};
}

const Tensor& Datum::asTensor() const {
  if (tensor() == nullptr) throw inputError("expected a tensor, found " + toString(*this));
  return *tensor();
}

const Literal& Datum::asLiteral() const {
  if (literal() == nullptr) throw inputError("expected a number, found " + toString(*this));
  return *literal();
}

std::string toString(const Datum& datum) {
  if (datum.literal() != nullptr) return toString(*datum.literal());
  if (datum.tensor() != nullptr) return toString(*datum.tensor());
  std::vector<std::string> items;
  for (const Datum& item : *datum.list()) items.push_back(toString(item));
  return "[" + join(items, ", ") + "]";
}

}  // namespace pt2opt
