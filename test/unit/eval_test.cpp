#include <catch2/catch_test_macros.hpp>

#include "eval/backend.h"
#include "eval/python_math.h"
#include "test/unit/small_programs.h"

namespace pt2opt {
namespace {

template <class A, class B>
std::string compute(const std::string& op, const A& a, const B& b) {
  const auto literal = [](auto number) -> Literal {
    if constexpr (std::is_same_v<decltype(number), int>) return int64_t{number};
    return number;
  };
  return toString(callPythonMath(op, {literal(a), literal(b)}));
}

}  // namespace

TEST_CASE("symbolic arithmetic is Python's") {
  CHECK(compute("_operator.floordiv", -7, 2) == "-4");
  CHECK(compute("_operator.mod", 7, -2) == "-1");
  CHECK(compute("_operator.floordiv", -7.5, 2) == "-4.0");
  CHECK(compute("_operator.mod", -7.5, 2) == "0.5");
  CHECK(compute("_operator.pow", 2, -1) == "0.5");
  CHECK(compute("_operator.pow", -1, 1001) == "-1");
  CHECK(compute("_operator.and_", true, false) == "False");
  CHECK(compute("_operator.eq", (int64_t{1} << 53) + 1, 0x1p53) == "False");
  CHECK(compute("torch.sym_max", 3, 2.0) == "3.0");
  CHECK_THROWS_AS(compute("_operator.mod", 1, 0), Error);
  CHECK(compute("_operator.floordiv", INT64_MIN, -1) == "9223372036854775808");
  CHECK(compute("_operator.mod", WideInteger{"45602859277292793940"}, 7) == "2");
  CHECK_THROWS_AS(compute("_operator.pow", 3, 100), Error);
}

TEST_CASE("a view is made without reading its base") {
  Tensor unread = countingTensor({2, 3});
  unread.storage = lazyStorage(24, []() -> Bytes { throw std::logic_error("read"); });
  const auto views = libTorch().callView(*libTorch().schema("aten.t.default"), {Datum{unread}});
  REQUIRE(views);
  CHECK(views->at(0).asTensor().storage == unread.storage);
  CHECK(!libTorch().callView(*libTorch().schema("aten.contiguous.default"), {views->at(0)}));
}

TEST_CASE("a call stays within its bounds") {
  Backend& backend = libTorch();
  CHECK_THROWS_AS(
      backend.call(*backend.schema("aten.zeros.default"), {Datum::of({1000})}, {.mostBytes = 100}),
      TooLarge);
  CHECK_THROWS_AS(backend.apply("aten.zeros.default", {Datum{std::string("four")}}), Error);
  CHECK_THROWS_AS(backend.apply("aten._reshape_alias.default",
                                {Datum{countingTensor({2})}, Datum::of({2}), Datum::of({99})}),
                  Error);
  CHECK(backend.schema("c10d.barrier.default") == nullptr);
}

}  // namespace pt2opt
