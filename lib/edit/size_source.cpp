#include "edit/size_source.h"

namespace pt2opt {

std::optional<SizeSource> SizeSource::find(const SymExpr& size, const std::vector<Value*>& inputs) {
  for (Value* input : inputs) {
    const TensorType* type = input->tensorType();
    for (int64_t dim = 0; type != nullptr && dim < std::ssize(type->sizes); ++dim) {
      if (const auto& own = type->sizes[dim].expr; own && own->isSameAs(size))
        return SizeSource{input, dim};
    }
  }
  return std::nullopt;
}

}  // namespace pt2opt
