// Before and after:
//
//   buffer a = [1, 2]          =>  buffer a = [1, 2]
//   buffer b = [1, 2]              y = aten.addcmul(x, a, a)
//   y = aten.addcmul(x, a, b)

#include <algorithm>
#include <map>
#include <tuple>

#include "ir/tensor/relayout.h"
#include "pass/rewriter.h"
#include "passes/passes.h"
#include "target/lowering.h"

namespace pt2opt::passes {
namespace {

using Inputs = std::vector<Value*>;

/// A few bytes from the middle, which tell nearly all weights apart without reading the rest.
std::string sampleOf(const Tensor& tensor) {
  if (tensor.bytes() == 0) return "";
  constexpr int64_t kSampleItems = 32;
  const Geometry& geometry = tensor.geometry;
  const int64_t count = geometry.isDense() ? std::min(kSampleItems, geometry.span()) : 1;
  const int64_t first = geometry.offset + (geometry.isDense() ? (geometry.span() - count) / 2 : 0);
  return tensor.storage->peek(first * itemSize(tensor.dtype), count * itemSize(tensor.dtype));
}

/// A CRC of the elements. A dense tensor is read in storage order, which is quicker, and is sound
/// since only tensors with equal strides are compared.
size_t hashOf(Tensor tensor) {
  if (tensor.geometry.isBroadcast()) return 0;
  if (tensor.geometry.isDense())
    tensor.geometry = {{tensor.geometry.numel()}, {1}, tensor.geometry.offset};
  uint32_t crc = 0;
  streamElements(tensor, [&](std::string_view piece) { crc = crc32Of(piece, crc); });
  return crc;
}

/// Splits each group by `keyOf`, and drops those that are left with one member.
template <class KeyOf>
std::vector<Inputs> refine(const std::vector<Inputs>& groups, const Program& program,
                           const KeyOf& keyOf) {
  std::vector<Inputs> refined;
  for (const Inputs& group : groups) {
    std::map<decltype(keyOf(Tensor())), Inputs> byKey;
    for (Value* input : group) byKey[keyOf(program.storedFor(*input).tensor)].push_back(input);
    for (auto& [key, inputs] : byKey) {
      if (inputs.size() > 1) refined.push_back(std::move(inputs));
    }
  }
  return refined;
}

void merge(Rewriter& rewriter, const Inputs& equals) {
  const auto tensorOf = [&](const Value* input) -> const Tensor& {
    return rewriter.program().storedFor(*input).tensor;
  };
  // Inline constants merge only with each other. A subgraph reads them directly, and any other kind
  // has to be passed into it.
  Value* first = *std::ranges::min_element(
      equals, {}, [](const Value* input) { return input->is(InputKind::Inline); });
  for (Value* input : equals) {
    if (input == first || input->is(InputKind::Inline) != first->is(InputKind::Inline)) continue;
    if (!haveSameElements(tensorOf(input), tensorOf(first))) continue;
    rewriter.replace(*input, *first, {"merged", "with " + first->spec()->fqn});
  }
}

void runDedup(Rewriter& rewriter, const Options& /*options*/) {
  const Program& program = rewriter.program();
  std::vector<Inputs> groups(1);
  for (const auto& input : program.graph().inputs()) {
    if (!input->isStored() || !input->isUsed() ||
        rewriter.analysis().whyNotFrozen(*input) != Reason::None) {
      continue;
    }
    const Tensor& tensor = program.storedFor(*input).tensor;
    if (tensor.hasValues() && isKnown(tensor.dtype) &&
        !rewriter.analysis().facts(*input).isStorageSeen && !hasConvertingReader(*input)) {
      groups[0].push_back(input.get());
    }
  }
  // The candidates are split by ever more costly tests, so that most weights are never read in
  // full.
  groups = refine(groups, program, [](const Tensor& tensor) {
    // Kernels choose by alignment and by `requires_grad`, and round accordingly.
    const int64_t misalignment =
        tensor.geometry.offset * itemSize(tensor.dtype) % static_cast<int64_t>(kAlignment);
    return std::tuple(tensor.dtype, tensor.geometry.sizes, tensor.geometry.strides, tensor.device,
                      tensor.requiresGrad, misalignment, losesOffset(tensor));
  });
  groups = refine(refine(groups, program, sampleOf), program, hashOf);
  for (const Inputs& equals : groups) merge(rewriter, equals);
}

}  // namespace

Pass dedup() {
  return {
      "dedup",
      "Merge equal stored tensors",
      "Merges stored tensors of equal dtype, shape, strides and bytes, such as the mask or rotary "
      "table of which every layer has a copy. It leaves those that are written (two zeroed caches "
      "are equal, and must not merge) or returned, two that both enter control flow, and those "
      "that XNNPACK converts for their reader: quantized tensors, their layers' biases, and the "
      "weights and constants of convolutions.",
      {},
      runDedup};
}

}  // namespace pt2opt::passes
