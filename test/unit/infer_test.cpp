#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>

#include "support/text.h"
#include "test/unit/texts.h"

namespace pt2opt {

TEST_CASE("types are derived from those of the operands") {
  const auto [call, expected] = GENERATE(table<std::string, std::string>({
      {"aten.add.Tensor(half, 1.5)", "float16[1, 4]"},
      {"aten.add.Tensor(ids, 1.5)", "float32[s0]"},
      {"aten.mul.Tensor(x, half)", "float32[s0, 4]"},
      {"aten.sum.dim_IntList(x, [0], True)", "float32[1, 4]"},
      {"aten.squeeze(half)", "float16[4]"},
      {"aten.view(x, [-1])", "float32[4*s0]"},
      {"aten.cat([x, x, half])", "float32[2*s0 + 1, 4]"},
      {"aten.outer(ids, ids)", "int64[s0, s0]"},
      {"aten.flatten.using_ints(image)", "float32[3*s0*s1]"},
      {"aten.avg_pool2d(image, [2, 2])", "float32[1, 3, s0//2, s1//2]"},
      {"aten.slice.Tensor(x, 0, 0, 100)", "float32[Min(100, s0), 4]"},
      {"aten.index_select(half, 0, ids)", "float16[s0, 4]"},
      {"aten.embedding(half, ids)", "float16[s0, 4]"},
      {"aten.index.Tensor(half, [ids])", "float16[s0, 4]"},
      {"aten.slice.Tensor(ids, 0, 0, 3)", "int64[Min(3, s0)]"},
      {"aten.slice.Tensor(ids, 0, 40)", "int64[Max(0, s0 - 40)]"},
      {"aten.slice.Tensor(ids, 0, 0, None, 16)", "int64[(s0 + 15)//16]"},
      {"aten.unfold(ids, 0, 2, 1000)", "int64[(s0 + 998)//1000, 2]"},
      {"aten.avg_pool2d(image, [1, 2], [1, 160])", "float32[1, 3, s0, (s1 + 158)//160]"},
      {"aten.ravel(cube)", "bool[s0*s1*s2]"},
      {"aten.ones([few])", "float32[s0//4096]"},
      {"aten.nonzero(x)", "int64[u0, 2]"},
      {"aten.sym_size.int(image, 3)", "int(s1)"},
      {"aten.ones([2], dtype=bool, device=cuda:0)", "bool[2]@cuda:0"},
  }));
  const Program program = programOf(R"(
    input x: float32[s0, 4]
    input half: float16[1, 4]
    input cube: bool[s0, s1, s2]
    input ids: int64[s0]
    input image: float32[1, 3, s0, s1]
    n = aten.sym_size.int(ids, 0)
    few = _operator.floordiv(n, 4096)
    y = )" + call + "\nreturn y");
  CHECK(toString(program.graph().nodes().back().result()->type()) == expected);
}

TEST_CASE("sizes that are equal in the example stay apart") {
  const Program program = programOf(R"(
    symbol s0 = 5
    symbol s1 = 5
    symbol s2 = 5
    symbol s3 = 5
    input a: float32[s0, s1]
    input b: float32[s2, s3]
    y = aten.add.Tensor(a, b)
    return y)");
  CHECK(toString(program.graph().nodes().back().result()->type()) == "float32[s0, s1]");
}

TEST_CASE("a size that only looks simple near the example is not derived") {
  const std::string call = GENERATE(
      "aten.upsample_nearest1d.vec(x, None, [1.01])", "aten.upsample_nearest1d.vec(x, None, [0.7])",
      "aten.unfold(x, 2, 2, 5000)", "aten.conv1d(x, kernel, None, [5000])");
  const std::string content =
      "input x: float32[1, 1, s0]\ninput kernel: float32[1, 1, 1]\ny = " + call + "\nreturn y";
  INFO(call);
  CHECK(contains(errorOf([&] { parseText(content); }), "cannot derive"));
}

}  // namespace pt2opt
