#include "calibrate/row_sampler.h"

#include <algorithm>

#include "run/numbers.h"

namespace pt2opt {

void RowSampler::watch(const Layer& layer, const Value& input) {
  if (ofInput_.get(input) != nullptr) return;
  Sample* sample = &samples_.emplace_back(layer);
  ofInput_[input] = sample;
  ofCall_[layer.call()] = sample;
}

std::vector<float> RowSampler::take(const Value& input) {
  Sample* sample = ofInput_.get(input);
  return sample != nullptr ? std::exchange(sample->rows, {}) : std::vector<float>();
}

/// This is reservoir sampling: the n-th row takes the place of an earlier one with a chance of
/// mostRows_ in n.
void RowSampler::onCall(const Node& call, Interpreter::Lookup operands,
                        const CallOptions& /*options*/) {
  Sample* sample = ofCall_.get(call);
  if (sample == nullptr) return;
  const Tensor input = operands(*sample->layer.input()).asTensor();
  if (input.geometry.numel() == 0) return;
  const int64_t columns = input.geometry.sizes.back();
  Dims chosen;
  std::vector<uint64_t> places;
  for (int64_t row = 0; row < input.geometry.numel() / columns; ++row, ++sample->seen) {
    const uint64_t place = sample->seen < mostRows_ ? sample->seen : random_() % (sample->seen + 1);
    if (place >= mostRows_) continue;
    chosen.push_back(row);
    places.push_back(place);
  }
  const Tensor indexes =
      Tensor::fromBytes(DType::Int64, {std::ssize(chosen)}, bytesOfAll<int64_t>(chosen));
  const Datum matrix = backend_.apply("aten.reshape", {input, Dims{-1, columns}});
  const std::vector<float> rows =
      floatsIn(backend_.apply("aten.index_select", {matrix, 0, indexes}), backend_);
  sample->rows.resize(std::min(sample->seen, mostRows_) * columns);
  for (size_t i = 0; i < places.size(); ++i)
    std::copy_n(&rows[i * columns], columns, &sample->rows[places[i] * columns]);
}

}  // namespace pt2opt
