#include "ir/symbolic/symbols.h"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "ir/mutation.h"
#include "ir/symbolic/term.h"
#include "ir/verifier.h"
#include "test/unit/small_programs.h"

namespace pt2opt {
using Catch::Matchers::ContainsSubstring;

TEST_CASE("an expression is evaluated, substituted and shown in either spelling") {
  for (const char* text :
       {"Add(Mul(Integer(2), Symbol('s0', positive=True)), FloorDiv(Symbol('u0'), Integer(2)))",
        "2*s0 + (u0//2)"}) {
    const SymExpr expr{text};
    CHECK(toString(expr) == "2*s0 + u0//2");
    CHECK(expr.symbols() == std::vector<std::string_view>{"s0", "u0"});
    CHECK(expr.substituted({{"u0", int64_t{-3}}}).evaluate({{"s0", int64_t{5}}}) == 8);
    CHECK(expr.substituted({{"s1", int64_t{1}}}).text == text);
    CHECK(!expr.evaluate());
  }
}

TEST_CASE("infix has Python's precedence") {
  const auto at7 = [](const char* text) { return SymExpr{text}.evaluate({{"s0", int64_t{7}}}); };
  CHECK(at7("((s0 - 5)//2) + 1") == 2);
  CHECK(at7("2*s0//3 - 1 - 1") == 2);
  CHECK(at7("-s0**2") == -49);
  CHECK(at7("-s0//2") == -4);
  CHECK(at7("Max(1, Mod(s0, 4))") == 3);
  CHECK(at7("Piecewise((4, Eq(s0, 1) | (s0 < 0)), (8, True))") == 8);
  CHECK(at7("TruncToInt(2.5e-1*ToFloat(s0))") == 1);
}

TEST_CASE("expressions compare by their canonical form") {
  const SymExpr expr{"Add(Mul(Integer(2), Symbol('s0')), Symbol('s1'), Integer(-2))"};
  CHECK(expr.isSameAs({"s1 + 2*(s0 - 1)"}));
  CHECK(!expr.isSameAs({"2*s1 + s0 - 2"}));
  CHECK(SymExpr{"s0*u0"}.substituted({{"u0", int64_t{1}}}).isSameAs({"s0"}));
  CHECK(!SymExpr{"s0//s1"}.isSameAs({"s1//s0"}));
}

TEST_CASE("text that is no expression is passed through") {
  for (const std::string& text : {std::string("s0 +"), std::string("Symbol('s0"),
                                  std::string(100'000, '('), std::string("f()")}) {
    const SymExpr expr{text};
    CHECK(toString(expr) == text);
    CHECK(expr.symbols().empty());
    CHECK(!expr.evaluate());
  }
}

TEST_CASE("an expression that would make a tree too high to walk is passed through") {
  std::string links;
  for (int i = 0; i < 100; ++i) links += "//1";
  std::string text = "s0";
  for (int i = 0; i < 100; ++i) text = "(" + text.append(links) + ")";
  CHECK(parseExpr(text).root.kind == SymTerm::Kind::Unreadable);
  CHECK(parseExpr("s0" + links).root.calls("FloorDiv"));
}

TEST_CASE("the verifier wants every symbol defined") {
  const auto verifyWithSizes = [](const std::vector<std::string>& texts) {
    SmallProgram b;
    Value* value = &b.input("x");
    for (const std::string& text : texts) {
      std::get<TensorType>(mutate(*value).type).sizes[0].expr =
          std::make_shared<SymExpr>(SymExpr{text});
      value = &b.call("aten.cos.default", *value);
    }
    verify(b.program);
  };
  verifyWithSizes({"2*s0", "s0 + 1", "u0 + s0", "u0", "2*u1", "u0 + u1"});
  CHECK_THROWS_WITH(verifyWithSizes({"s0", "u0", "u0 + u1"}), ContainsSubstring("symbol u1"));
  CHECK_THROWS_WITH(verifyWithSizes({"s0", "s1"}), ContainsSubstring("symbol s1"));
}

}  // namespace pt2opt
