// A library of operators as users write them, for the tests of --load-ops.

#include <ATen/TensorOperators.h>
#include <ATen/core/Tensor.h>
#include <torch/library.h>

namespace {

using at::Tensor;

Tensor cube(const Tensor& x) { return x * x * x; }

/// Its schema does not show that it gives another result each time.
Tensor tick(const Tensor& x) {
  static int64_t calls = 0;
  return x + ++calls;
}

Tensor accumulate(const Tensor& x, const Tensor& total, at::TensorList others, double factor) {
  total.add_(x);
  for (const Tensor& other : others) other.mul_(factor);
  return x * total;
}

Tensor above(const Tensor& scores, double threshold) {
  return (scores > threshold).nonzero().flatten();
}

}  // namespace

// The empty module by which an extension can be imported.
extern "C" void* PyModule_Create2(void* definition, int version);
extern "C" void* PyInit_demo() { return PyModule_Create2(nullptr, 0); }

// NOLINTBEGIN(cert-err58-cpp, bugprone-throwing-static-initialization)
TORCH_LIBRARY(demo, m) {
  m.def("cube(Tensor x) -> Tensor");
  m.def("tick(Tensor x) -> Tensor");
  m.def("accumulate(Tensor x, Tensor(a!) total, Tensor(b!)[] others, float factor=2.0) -> Tensor");
  m.def("above(Tensor scores, float threshold) -> Tensor");
  m.def("written_in_python(Tensor x) -> Tensor");
}

TORCH_LIBRARY_IMPL(demo, CPU, m) {
  m.impl("cube", cube);
  m.impl("tick", tick);
  m.impl("accumulate", accumulate);
  m.impl("above", above);
}
// NOLINTEND(cert-err58-cpp, bugprone-throwing-static-initialization)
