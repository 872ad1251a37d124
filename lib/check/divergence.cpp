#include "check/divergence.h"

#include <deque>
#include <unordered_map>

#include "check/accuracy.h"
#include "ir/straight_line.h"
#include "run/numbers.h"

namespace pt2opt {

std::optional<Comparison::Divergence> findDivergence(const Program& a, Replay replayA,
                                                     const Program& b, Replay replayB,
                                                     const Tolerance& tolerance, Backend& backend) {
  Spill spill("");
  std::unordered_map<std::string, std::deque<Datum>> expected;
  IdMap<Value, std::string> names = uniqueNames(a);
  replayA([&](const Value& value, Datum datum) {
    if (Tensor* tensor = datum.tensor()) {
      *tensor = snapshot(backend, *tensor);
      if (tensor->hasValues()) tensor->storage = spill.keep(tensor->storage);
    }
    expected[names.get(value)].push_back(std::move(datum));
  });

  std::optional<Comparison::Divergence> divergence;
  names = uniqueNames(b);
  // A lossy program may well compute in another dtype on the way.
  Tolerance onTheWay = tolerance;
  onTheWay.ignoresDType |= tolerance.isLossy();
  // Those values are no logits.
  if (tolerance.isLossy() && !tolerance.boundsNoise()) onTheWay.leastSnr = kUsualLeastSnr;
  replayB([&](const Value& value, const Datum& datum) {
    std::deque<Datum>& namesakes = expected[names.get(value)];
    if (divergence || namesakes.empty()) return;
    Difference difference = compare(backend, namesakes.front(), datum, onTheWay);
    difference.include(judge(std::exchange(difference.totals, {}), onTheWay, false));
    namesakes.pop_front();
    if (difference.fault.empty()) return;
    const Node& call = *value.producer();
    divergence = {names.get(value), call.op(), call.metadata().sourceLine(), difference};
  });
  return divergence;
}

}  // namespace pt2opt
