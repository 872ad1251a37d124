#include "analysis/written_state.h"

#include <algorithm>

#include "ir/tensor/relayout.h"

namespace pt2opt {
namespace {

Tensor wholeStorageOf(const Tensor& tensor) {
  return tensor.hasValues() ? bytesIn(tensor.storage) : tensor;
}

}  // namespace

WrittenState::WrittenState(const Program& program, const Analysis& analysis) {
  for (const auto& input : program.graph().inputs()) {
    if (!input->isStored()) continue;
    const Tensor& tensor = program.storedFor(*input).tensor;
    const AliasFacts& facts = analysis.facts(*input);
    if (facts.isWritten) written_[keyOf(tensor)].push_back(wholeStorageOf(tensor));
    if ((facts.isWritten || facts.isReturned) && tensor.hasValues())
      storages_.insert(tensor.storage);
  }
}

bool WrittenState::mayHaveSharedWith(const Tensor& tensor) const {
  const auto alike = written_.find(keyOf(tensor));
  return alike != written_.end() && std::ranges::any_of(alike->second, [&](const Tensor& other) {
           return haveSameElements(wholeStorageOf(tensor), other);
         });
}

WrittenState::Key WrittenState::keyOf(const Tensor& tensor) {
  if (!tensor.hasValues()) return {tensor.dtype, 0, tensor.geometry.sizes};
  return {tensor.dtype, tensor.storage->size(), {}};
}

}  // namespace pt2opt
