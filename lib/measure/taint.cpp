#include "measure/taint.h"

namespace pt2opt {

NonFiniteCounts countsOf(const Statistics& statistics) {
  return {statistics.nanCount, statistics.infCount - statistics.negativeInfCount,
          statistics.negativeInfCount};
}

NonFiniteCounts countsIn(const Datum& datum, Backend& backend) {
  if (const auto* number = std::get_if<double>(datum.literal()))
    return countsIn({Tensor::fromBytes(DType::Float64, {}, bytesOf(*number))}, backend);
  const Tensor* tensor = datum.tensor();
  if (tensor == nullptr || !tensor->hasValues() || !isInexact(tensor->dtype)) return {};
  return countsOf(Statistics::of(backend, backend.resolved(*tensor)));
}

}  // namespace pt2opt
