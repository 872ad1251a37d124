#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <random>

#include "eval/backend.h"
#include "ir/mutation.h"
#include "ir/names.h"
#include "ir/printer.h"
#include "ir/tensor/relayout.h"
#include "ir/verifier.h"
#include "test/unit/small_programs.h"

namespace pt2opt {
using Catch::Matchers::ContainsSubstring;

TEST_CASE("calls share metadata until one of them changes it") {
  Metadata first;
  first.set("stack_trace", "model.py");
  first.set("custom", "{}");
  Metadata second = first;
  CHECK(second.get("stack_trace").data() == first.get("stack_trace").data());

  second.set("stack_trace", "other.py");
  CHECK(second.erase("custom"));
  CHECK(second.get("stack_trace") == "other.py");
  CHECK(first.get("stack_trace") == "model.py");
  CHECK(first.get("custom") == "{}");
}

TEST_CASE("uses follow every edit, in lists and outputs too") {
  SmallProgram b;
  Value& x = b.input("x");
  Value& y = b.input("y");
  b.output(b.call("aten.cat.default",
                  {{"tensors", {List{.items = {Argument::of(x), Argument::of(x)}}}}}));
  b.output(x);
  CHECK(std::ranges::distance(x.uses()) == 3);
  mutate(x).replaceUsesWith(y);
  CHECK(!x.isUsed());
  CHECK_THAT(print(b.program), ContainsSubstring("aten.cat([y, y])\nreturn v1, y"));
  verify(b.program);
}

TEST_CASE("the verifier names what is broken") {
  SmallProgram b;
  Value& w = b.weight("w");
  Value& first = b.call("aten.cos.default", w);
  Value& second = b.call("aten.cos.default", first);
  verify(b.program);
  std::string words;
  SECTION("order") {
    mutate(w).replaceUsesWith(second);
    words = "before it is defined";
  }
  SECTION("names") {
    mutate(second).name = "w";
    words = "defined twice";
  }
  SECTION("storage") {
    b.program.storedFor(w).tensor.geometry.offset = 1;
    words = "does not fit";
  }
  SECTION("signature") {
    b.output(second, {OutputKind::BufferMutation, "ghost"});
    words = "which is no input";
  }
  CHECK_THROWS_WITH(verify(b.program), ContainsSubstring(words));
}

TEST_CASE("tied tensors count once, and new names are free identifiers") {
  SmallProgram b;
  const Tensor tensor = countingTensor({2, 2});
  b.weight("a", tensor);
  b.weight("b", tensor);
  CHECK(b.program.storedBytes() == 16);
  NameSupply names(b.program);
  CHECK(names.fqn("a") == "a_1");
  CHECK(names.inputName(InputKind::Buffer, "Ä.b") == "b____b");
}

TEST_CASE("the strides of a view are LibTorch's") {
  std::mt19937 random(0);
  const std::vector<Dims> shapes = {{12},      {1, 12},   {3, 4},      {4, 3, 1},
                                    {2, 1, 6}, {2, 2, 3}, {1, 2, 3, 2}};
  for (int trial = 0; trial < 500; ++trial) {
    Tensor tensor = countingTensor({1000});
    tensor.geometry = Geometry::contiguous(shapes[random() % shapes.size()]);
    for (int64_t& stride : tensor.geometry.strides) stride *= random() % 4 == 0 ? 2 : 1;
    const Dims& sizes = shapes[random() % shapes.size()];
    const std::optional<Dims> strides = tensor.geometry.stridesAsView(sizes);
    const auto view = [&] {
      return libTorch()
          .apply("aten.view.default", {Datum{tensor}, Datum::of(sizes)})
          .asTensor()
          .geometry.strides;
    };
    if (strides) {
      CHECK(view() == *strides);
    } else {
      CHECK_THROWS(view());
    }
  }
}

TEST_CASE("a transpose of any item size equals LibTorch's") {
  std::mt19937 random(0);
  for (const DType dtype :
       {DType::Int8, DType::Int16, DType::Int32, DType::Int64, DType::Complex128}) {
    std::string bytes(itemSize(dtype) * 3 * 70 * 300, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random() % 100);
    const Datum base{Tensor::fromBytes(dtype, {3, 70, 300}, bytes)};
    for (const Dims& order : {Dims{0, 2, 1}, Dims{2, 0, 1}, Dims{1, 0, 2}}) {
      const Datum view = libTorch().apply("aten.permute.default", {base, Datum::of(order)});
      const Tensor expected = libTorch().apply("aten.contiguous.default", {view}).asTensor();
      CHECK((asContiguous(view.asTensor()).storage->read().view() ==
             expected.storage->read().view()));
      CHECK(haveSameElements(view.asTensor(), expected));
    }
  }
}

}  // namespace pt2opt
