#include "check/specialization.h"

#include <algorithm>

#include "ir/symbolic/algebra.h"
#include "ir/symbolic/symbols.h"
#include "run/signature.h"

namespace pt2opt {

Specialization::Specialization(const Program& general, const Program& specialized,
                               const Correspondence& correspondence, Backend& backend)
    : general_(general),
      specialized_(specialized),
      correspondence_(correspondence),
      backend_(backend) {
  const std::vector<Value*> inputs = general.inputsOfKind(InputKind::User);
  for (size_t place = 0; place < inputs.size(); ++place) {
    if (!correspondence.fixedInputs.contains(inputs[place]->name())) places_.push_back(place);
    if (std::ranges::count(correspondence.copiedInputs, inputs[place]->name()) > 0)
      copiedPlaces_.push_back(place);
  }
}

void Specialization::addFixed(std::vector<Datum>& inputs) const {
  const std::vector<Value*> declared = general_.inputsOfKind(InputKind::User);
  SymbolValues symbols = correspondence_.fixedSymbols;
  for (const size_t place : places_) {
    const TensorType* type = declared[place]->tensorType();
    for (size_t dim = 0; type != nullptr && dim < type->sizes.size(); ++dim) {
      if (const auto& expr = type->sizes[dim].expr)
        solve(*expr, inputs[place].asTensor().geometry.sizes.at(dim), symbols);
    }
  }
  for (size_t place = 0; place < declared.size(); ++place) {
    const auto fixed = correspondence_.fixedInputs.find(declared[place]->name());
    if (fixed == correspondence_.fixedInputs.end()) continue;
    const TensorType* type = declared[place]->tensorType();
    const auto* number = std::get_if<Literal>(&fixed->second);
    inputs[place] = number == nullptr ? Datum{std::get<Tensor>(fixed->second)}
                    : type == nullptr ? Datum{*number}
                                      : Datum{fullOf(*number, *type, symbols, backend_)};
  }
}

std::vector<Datum> Specialization::narrowed(const std::vector<Datum>& inputs) const {
  std::vector<Datum> left;
  for (const size_t place : places_) left.push_back(inputs[place]);
  checkInputs(specialized_, left);
  return left;
}

Tensor fullOf(const Literal& number, const TensorType& type, const SymbolValues& symbols,
              Backend& backend) {
  Dims sizes;
  for (const SymInt& size : type.sizes) sizes.push_back(evaluate(size, symbols).value_or(-1));
  Tensor full = backend.apply("aten.full", {sizes, number, type.dtype}).asTensor();
  // All elements are alike, so other strides need no copy.
  full.geometry.strides = recordedStrides(sizes, type);
  full.device = type.device;
  return full;
}

}  // namespace pt2opt
