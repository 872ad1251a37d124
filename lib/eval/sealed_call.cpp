#include "eval/sealed_call.h"

#include <span>

#include "support/text.h"

namespace pt2opt {
namespace {

using Data = std::vector<Datum>;

/// Floats round by the order in which they are combined, so this takes PyTorch's: it combines
/// neighbouring rows, scans those pairs to get the odd rows, and then fills in the even ones.
class PairwiseScan {
 public:
  PairwiseScan(Backend& backend, Data shared, SealedCall::RunBody runBody)
      : backend_(backend), shared_(std::move(shared)), runBody_(runBody) {}

  Data scan(const Data& all) {
    const Dims& sizes = all.front().asTensor().geometry.sizes;
    const int64_t count = sizes.empty() ? 0 : sizes.front();
    if (count < 2) return all;
    const Data odd = scan(combine(rows(all, 0, count - 1, 2), rows(all, 1, count, 2)));
    const Data even = combine(rows(odd, 0, (count - 1) / 2, 1), rows(all, 2, count, 2));
    const Data first = rows(all, 0, 1, 1);
    Data merged;
    for (size_t i = 0; i < all.size(); ++i)
      merged.push_back(interleave(join({first[i], even[i]}), odd[i], count));
    return merged;
  }

 private:
  Data combine(Data earlier, const Data& later) {
    earlier.insert(earlier.end(), later.begin(), later.end());
    earlier.insert(earlier.end(), shared_.begin(), shared_.end());
    return runBody_(std::move(earlier));
  }

  Data rows(Data tensors, int64_t start, int64_t end, int64_t step) {
    for (Datum& tensor : tensors) {
      tensor = backend_.apply("aten.slice.Tensor", {tensor, 0, start, end, step});
    }
    return tensors;
  }

  Datum join(Data parts) { return backend_.apply("aten.cat", {std::move(parts)}); }

  Datum interleave(const Datum& even, Datum odd, int64_t count) {
    if (count % 2 != 0) {
      // The amounts go from the last dimension to the first.
      Dims padding(2 * odd.asTensor().geometry.sizes.size());
      padding.back() = 1;
      odd = backend_.apply("aten.constant_pad_nd", {odd, padding});
    }
    const Datum one{int64_t{1}};
    const Datum pairs = backend_.apply("aten.stack", {Data{even, odd}, one});
    const Datum flat = backend_.apply("aten.flatten.using_ints", {pairs, 0, one});
    return rows({flat}, 0, count, 1).front();
  }

  Backend& backend_;
  Data shared_;
  SealedCall::RunBody runBody_;
};

}  // namespace

std::optional<SealedCall> SealedCall::of(const Node& node) {
  if (!node.hasSubgraphs()) return std::nullopt;
  const bool isScan = node.op() == "higher_order.associative_scan";
  const bool isNamed = node.op() == "higher_order.invoke_subgraph";
  const bool isPlain = isOneOf(node.op(), {"higher_order.hints_wrapper", "higher_order.strict_mode",
                                           "higher_order.invoke_quant_packed"});
  const auto* body = node.arguments().front().argument.as<Subgraph>();
  if ((!isScan && !isNamed && !isPlain) || body == nullptr || node.arguments().size() < 2)
    return std::nullopt;

  SealedCall call{body->graph.get()};
  for (const NamedArgument& named : std::span(node.arguments()).subspan(isNamed ? 2 : 1)) {
    if (!named.name.empty()) continue;  // Keywords are hints for a compiler.
    if (const auto* list = named.argument.as<List>()) {
      for (const Argument& item : list->items) call.operands.push_back(&item);
    } else {
      call.operands.push_back(&named.argument);
    }
    if (isScan && &named == &node.arguments()[1]) call.scanned = call.operands.size();
  }
  const bool fits = call.body->inputs().size() == call.operands.size() + call.scanned &&
                    (!isScan || (call.scanned > 0 && call.body->outputs().size() == call.scanned));
  return fits ? std::optional(std::move(call)) : std::nullopt;
}

Data SealedCall::run(Backend& backend, Data data, RunBody runBody) const {
  if (scanned == 0) return runBody(std::move(data));
  Data shared(data.begin() + static_cast<ptrdiff_t>(scanned), data.end());
  data.resize(scanned);
  return PairwiseScan(backend, std::move(shared), runBody).scan(data);
}

}  // namespace pt2opt
