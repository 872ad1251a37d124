#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include <random>

#include "support/text.h"
#include "test/fuzz/targets.h"
#include "test/unit/texts.h"

namespace pt2opt {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::StartsWith;

std::string printed(const text::Parsed& parsed) {
  return text::print(parsed.program, parsed.tensors, "");
}

text::Parsed parseWithoutLibTorch(const std::string& content) {
  return text::parse(content, "t.ir",
                     []() -> Backend& { throw internalError("it asks for LibTorch"); });
}

constexpr const char* kEverything = R"(
symbol s0 = 4
symbol s1 = 2 assumes ", integer=True"
range 2 <= s0 <= 12
range "2*s0" <= 24
operator lib.f(a, %"b c")
token t: float32[0]
parameter w: float32[2, 2] strides [1, 2] no_grad = "a.w" values [[1, -0.0], [inf, 1e-45]]
buffer b: bool[2] = "b" (not persistent) (spec with {"new":1}) values [True, 0]
object o: object("a.B") = "o"
inline i: int8[] = "i" values [-128]
input %"a name": float32[s0, 2*s0 - 3*s1]@cuda:1 offset(s0//2) with {"new":[]}
input input: dtype99[sympy("Foo(", 3)]@device("odd one") sparse_coo
input n: int(s1)
input k: "fixed"
a: float(zuf0), None, [c: bool(u0 == 1)], [] = lib.f(input, n, x=[1, n], y=tensors[], z={"k": [[1.5]]})
"some target"(1e+20, -inf, nan, (1-2j), (-0+infj), 123456789012345678901234567890, "\u0000\"#")
lib.f(channels_last, strided, float8_e5m2, cpu, None, False, json("as_new", {"name":"o"}))
r: int8[] = higher_order.wrap_with_set_grad_enabled(False, @body)
  graph body()
    return i
m = aten.clone(b)
return t (token), m (buffer_mutation b), r, None, 3 (user_output with {"new":2})
)";

}  // namespace

TEST_CASE("all that a text can say comes back, without LibTorch") {
  const std::string source =
      replaceAll(kEverything, "operator lib.f", "operator \"some target\"()\noperator lib.f");
  const std::string once = printed(parseText(source));
  CHECK(printed(parseWithoutLibTorch(once)) == once);
  for (
      const char* kept :
      {R"(= "a.w" values [1, -0.0, inf, 1e-45])", R"((not persistent) (spec with {"new":1}))",
       "float32[s0, 2*s0 - 3*s1]@cuda:1 offset(s0//2) with",
       R"(sympy("Foo(", 3)]@device("odd one") sparse_coo)",
       R"(None, [c: bool(u0 == 1)], [] = lib.f(input, n, x=[1, n], y=tensors[], z={"k": [[1.5]]}))",
       "(1e+20, -inf, nan, (1-2j), (-0+infj), 123456789012345678901234567890, ",
       R"(range "2*s0" <= 24)"})
    CHECK_THAT(once, ContainsSubstring(kept));
}

TEST_CASE("a mistake points at its line and column, with a way out") {
  const auto [line, expected] = GENERATE(table<std::string, std::string>({
      {"y = aten.rellu(x)",
       "2:5: there is no operator aten.rellu.default | did you mean 'aten.relu'?"},
      {"y = aten.add(x, x)",
       "2:5: there is no operator aten.add.default | did you mean 'aten.add.Tensor'?"},
      {"y = relu(x)", "2:5: expected an operator, not 'relu' | write its namespace too: aten.relu"},
      {"y = aten.mm(x)", "2:5: aten.mm.default lacks its argument 'mat2' | it is aten::mm("},
      {"y = aten.t(x, 1)", "2:15: aten.t.default is given too many arguments"},
      {"y = aten.add.Tensor(x, x, alpah=2)",
       "2:27: aten.add.Tensor has no argument 'alpah' | did you mean 'alpha'?"},
      {"y = aten.add.Tensor(x, x, 2)", "2:27: aten.add.Tensor needs 'alpha' as a keyword"},
      {"y = aten.add.Tensor(self=x, x)", "2:29: an argument without a keyword follows"},
      {"y = aten.view(x, 6)", "2:18: aten.view.default takes a list of ints for 'size', not 6"},
      {"y = aten.view(x, [6, \"a\"])", "2:18: a program cannot hold the list"},
      {"y = aten.mm(x, x)", "2:5: aten.mm.default refuses these arguments"},
      {"y: float32[3, 2] = aten.t(x)",
       "2:4: 'y' is float32[2, 3], not float32[3, 2] | correct the type"},
      {"y: float16[2, 3] = aten.t(x)", "2:4: 'y' is float32[2, 3], not float16[2, 3]"},
      {"y: flaot32[2, 3] = aten.t(x)", "2:4: 'flaot32' is no dtype | did you mean 'float32'?"},
      {"y: float32[-1] = aten.t(x)", "2:12: a size has to be a whole number"},
      {"y, z = aten.t(x)", "2:1: aten.t.default gives 1 result here, and the line names 2"},
      {"y = aten.t(xx)", "2:12: nothing before this line defines 'xx' | did you mean 'x'?"},
      {"y = aten.t(y)", "2:12: nothing before this line defines 'y'"},
      {"x = aten.t(x)", "2:1: 'x' is defined twice | the first is at t.ir:1:7"},
      {"lambda = aten.t(x)", "2:1: 'lambda' is reserved"},
      {"y = aten.t(x", "2:13: expected ',' or ')', not the end of the line"},
      {"y = aten.t(x)\u00a0", "2:14: expected the end of the line, not the character U+00A0"},
      {"y = aten.gelu(x, approximate='tanh')",
       "2:30: expected a value, a literal or a list, not ''' | a string"},
      {"inptu y: float32[2]", "2:1: no statement starts with 'inptu' | did you mean 'input'?"},
      {"input y: float32[batch]", "2:10: PyTorch cannot have a size called 'batch'"},
      {"buffer y: float32[2] values [1]", "2:29: float32[2] has 2 elements, not 1"},
      {"buffer y: int8[2] values [1,\n 300]", "3:2: int8 cannot hold this value"},
      {"buffer y: float16[2] values [65519,\n 65520]", "3:2: float16 cannot hold this value"},
      {"operator lib.f(a)\ny = lib.f(x)", "3:1: cannot derive what lib.f.default gives"},
      {"y = higher_order.cond(True, [x])",
       "2:5: the arguments, graphs and results of higher_order.cond"},
      {"return x (buffer_mutation b)", "2:8: there is no 'b' for a buffer_mutation to write to"},
      {"return [x]", "2:8: a graph returns values, numbers and None, not [x]"},
      {"y = aten.t(x)\nreturn y (user_input_mutation x)",
       "3:8: 'x' is float32[3, 2], so float32[2, 3] cannot"},
      {"symbol s0 = 3\nrange 10 <= s0\ninput y: float32[s0]",
       "2:8: the example 3 lies outside 10 <= s0"},
      {"input y: float32[s0//0]", "2:10: the size s0//0 has no value"},
      {"buffer y: int8[] = \"a\"\nbuffer z: int8[] = \"a.b\"",
       "2:8: 'a' is a tensor, and also the module of 'a.b'"},
      {"buffer y: int8[] = \"a.training\"", "2:8: a module cannot have a tensor called"},
      {"buffer y: int8[2, 3] values [[1, 2], [3, 4], [5, 6]]",
       "2:35: this list has 2 items, not 3"},
      {"z = aten.t_(x)\ny = aten.neg(x)",
       "3:5: aten.t_.default has given 'x' another shape | read 'z'"},
      {"y = higher_order.cond(x, @a, @a, [])\ngraph a()\nreturn 1", "2:30: no graph 'a' follows"},
      {"pt2opt 2", "2:8: the text has version 2, and this pt2opt reads 1"},
      {"y = aten.t(" + std::string(100, '['), "2:45: lists nest deeper than the limit"},
  }));
  const std::string content =
      "input x: float32[3, 2]\n" + line +
      (contains(line, "return x") || contains(line, "return y") || contains(line, "return [")
           ? ""
           : "\nreturn y");
  CHECK_THAT(errorOf([&] { parseText(content); }), StartsWith("t.ir:" + expected));
}

TEST_CASE("an edit is checked, and the types after it follow") {
  const std::string written = printed(parseText(R"(
    input x: float32[3, 2]
    t = aten.t(x)
    y = aten.cat([t, t])
    return y)"));
  const auto edited = [&](std::string_view from, std::string_view to) {
    return print(programOf(replaceAll(written, from, to)));
  };
  CHECK_THAT(edited("x: float32[3, 2]", "x: int8[s0, 5]"), ContainsSubstring("y: int8[10, s0] ="));
  CHECK_THAT(edited("t: float32[2, 3] strides [1, 2] = aten.t(x)", "t = aten.relu(x)"),
             ContainsSubstring("y: float32[6, 2] ="));
  CHECK_THAT(errorOf([&] { edited("aten.t(x)", "aten.relu(x)"); }),
             StartsWith("t.ir:3:4: 't' is float32[3, 2]"));
  CHECK_THAT(errorOf([&] { edited("x: float32[3, 2]", "x: float32[3, 2, 1]"); }),
             ContainsSubstring("aten.t.default refuses"));
  CHECK_NOTHROW(parseWithoutLibTorch(replaceAll(replaceAll(written, ", ", " ,\t"), "\n", "\r\n")));
}

TEST_CASE("types that cannot be derived are taken with a warning, or quietly on request") {
  const std::string start = "operator lib.f(a)\ninput x: float32[2]\ny: int8[7] = ";
  CHECK(parseText(start + "lib.f(x)\nreturn y").warnings.size() == 1);
  CHECK(parseText(start + "aten.t(x) unchecked\nreturn y").warnings.empty());
}

TEST_CASE("damaged texts are refused, and never crash") {
  const std::string whole = printed(parseText(replaceAll(kEverything, "\"some target\"", "lib.f")));
  std::mt19937 random(0);
  int refused = 0;
  for (int trial = 0; trial < 500; ++trial) {
    std::string damaged = whole;
    damaged[random() % whole.size()] = whole[random() % whole.size()];
    refused += fuzz("text", damaged) ? 0 : 1;
  }
  CHECK(refused > 100);
}

TEST_CASE("damaged rule files are refused, and never crash") {
  const std::string whole =
      "pattern y = scaled(x, s)\ny = aten.mul|aten.div(x, s)\nwhere number(s) and s > 0\n"
      "rule r\nt: float32[a, b, _, 4] = aten.sigmoid(x)\ny = aten.mul(x, t)\nlet n = sizes(x)[1:]\n"
      "=>\ny = aten.silu(x)\n";
  REQUIRE(fuzz("rules", whole));
  std::mt19937 random(0);
  int refused = 0;
  for (int trial = 0; trial < 100; ++trial) {
    std::string damaged = whole;
    damaged[random() % whole.size()] = whole[random() % whole.size()];
    refused += fuzz("rules", damaged) ? 0 : 1;
  }
  CHECK(refused > 30);
}

}  // namespace pt2opt
