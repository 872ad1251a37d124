#include "run/taps.h"

#include "ir/straight_line.h"
#include "run/numbers.h"

namespace pt2opt {

Taps::Taps(const Program& program, const std::vector<Tap>& taps, Backend& backend)
    : backend_(backend), seen_(taps.size(), Datum::unknown()) {
  const std::vector<Node*> line = straightLine(program);
  const ValuesByName values = valuesByName(program);
  for (size_t i = 0; i < taps.size(); ++i) {
    const size_t position = taps[i].position;
    if (!taps[i].value.empty()) onValue_.emplace(values.at(taps[i].value), i);
    beforeCall_.emplace(position < line.size() ? line[position] : &program.graph().exit(), i);
  }
}

Interpreter::Hooks Taps::hooks() {
  // A datum shares its bytes with the run, so until it is copied it follows every write.
  const auto hold = [this](const Value& value, const Datum& datum) {
    for (auto [tap, end] = onValue_.equal_range(&value); tap != end; ++tap)
      seen_[tap->second] = datum;
  };
  const auto copy = [this](const Node& call) {
    for (auto [tap, end] = beforeCall_.equal_range(&call); tap != end; ++tap, ++passed_) {
      if (Tensor* tensor = seen_[tap->second].tensor()) *tensor = snapshot(backend_, *tensor);
    }
  };
  return {.onResult = hold, .onInput = hold, .beforeCall = copy};
}

std::vector<Datum> Taps::take() {
  passed_ = 0;
  return std::exchange(seen_, std::vector(seen_.size(), Datum::unknown()));
}

}  // namespace pt2opt
