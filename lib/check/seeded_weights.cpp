#include "check/seeded_weights.h"

#include <algorithm>
#include <cmath>

#include "ir/copy.h"
#include "pass/rewriter.h"
#include "run/random_data.h"
#include "support/sizes.h"

namespace pt2opt {
namespace {

/// A matrix keeps the size of what it multiplies. A vector is positive, as a variance has to be,
/// and an integer is 0, which is valid as any index.
Tensor makeUp(const std::string& fqn, const Tensor& like, Backend& backend) {
  const Dims& sizes = like.geometry.sizes;
  if (like.geometry.numel() == 0 || numberKind(like.dtype) == NumberKind::Integer)
    return Tensor::blank(like.dtype, {sizes, like.geometry.strides});
  const int64_t count = like.geometry.span();
  const bool isMatrix = sizes.size() > 1;
  const int64_t fanIn = isMatrix ? like.geometry.numel() / sizes[0] : 1;
  const double reach = std::sqrt(3 / static_cast<double>(fanIn));
  backend.seed(crc32Of(fqn));
  const Datum drawn =
      uniformData(backend, {count}, isMatrix ? -reach : 0.5, isMatrix ? reach : 1.5);
  Tensor tensor = backend.cast(drawn, like.dtype).asTensor();
  tensor.geometry = {sizes, like.geometry.strides};
  return tensor;
}

void leaveMetaDevice(Rewriter& rewriter) {
  rewriter.edits().forEachType([](Type& type) {
    auto* tensor = std::get_if<TensorType>(&type);
    if (tensor != nullptr && tensor->device.isMeta()) tensor->device = {};
  });
  forEachNode(rewriter.program().graph(), [&](Node& call) {
    rewriter.edits().replaceLiterals(call, [](const NamedArgument& named) {
      const auto* device = named.argument.literal<Device>();
      return device != nullptr && device->isMeta() ? std::optional<Literal>(Device())
                                                   : std::nullopt;
    });
  });
}

}  // namespace

std::vector<std::string> tensorsWithoutValues(const Program& program) {
  std::vector<std::string> fqns;
  for (const auto& input : program.graph().inputs()) {
    if (input->isStored() && input->isUsed() && !program.storedFor(*input).pickled &&
        !program.storedFor(*input).tensor.hasValues())
      fqns.push_back(input->spec()->fqn);
  }
  return fqns;
}

Program SeededWeights::fill(const Program& program, Backend& backend) {
  Program copy = copyOf(program);
  const std::vector<std::string> fqns = tensorsWithoutValues(copy);
  for (const std::string& fqn : fqns) {
    if (!made_.contains(fqn)) bytes_ = saturatingAdd(bytes_, copy.state.at(fqn).tensor.bytes());
  }
  if (bytes_ > limits::kSeededWeightBytes) {
    throw inputError("the program has no weights, and seeded ones would take over " +
                         formatSize(limits::kSeededWeightBytes),
                     "run set-weights first");
  }
  for (const std::string& fqn : fqns) {
    Tensor& tensor = copy.state.at(fqn).tensor;
    if (!made_.contains(fqn)) made_[fqn] = makeUp(fqn, tensor, backend);
    const bool requiresGrad = tensor.requiresGrad;
    tensor = backend.cast({made_.at(fqn)}, tensor.dtype).asTensor();
    tensor.requiresGrad = requiresGrad;
  }
  // Sample inputs on the meta device have no values either.
  if (std::ranges::any_of(copy.graph().inputs(), [](const auto& input) {
        return input->is(InputKind::User) && input->tensorType() != nullptr &&
               input->tensorType()->device.isMeta();
      }))
    copy.sampleInputs = {};
  applyEdit(copy, {.backend = &backend}, leaveMetaDevice);
  return copy;
}

}  // namespace pt2opt
