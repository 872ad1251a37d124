#include "ir/argument.h"

namespace pt2opt {

Argument Argument::of(const Dims& numbers) {
  List list{.of = List::Of::Ints};
  for (const int64_t number : numbers) list.items.push_back({Literal(number)});
  return {std::move(list)};
}

std::optional<Dims> Argument::integers() const {
  const auto* list = as<List>();
  if (list == nullptr) return std::nullopt;
  Dims numbers;
  for (const Argument& item : list->items) {
    const auto* number = item.literal<int64_t>();
    if (number == nullptr) return std::nullopt;
    numbers.push_back(*number);
  }
  return numbers;
}

std::vector<Value*> valuesIn(const Argument& argument) {
  std::vector<Value*> values;
  forEachSlot(argument, [&](const Argument& slot) { values.push_back(slot.value()); });
  return values;
}

}  // namespace pt2opt
