#include "target/facts.h"

#include <catch2/catch_test_macros.hpp>

#include "test/unit/texts.h"

namespace pt2opt {
namespace {

constexpr std::string_view kTable = R"(# A comment.
ExecuTorch 9.9
aten.softmax.int dtypes=float32|float64
  dtypes=float64 -> fails run
  dim=other self.rank=3 -> wrong
  dim=other -> runs K aten._softmax
  -> runs D
aten.add.Tensor dynamic=none
  alpha=1|default -> runs D
  -> runs DK aten.mul
)";

Fact factOn(const std::string& type, const std::string& call) {
  static const Facts kFacts(kTable);
  const Program program = programOf("input x: " + type + "\ny = " + call + "\nreturn y\n");
  const auto isStored = [](const Value& value) { return value.isStored(); };
  return kFacts.about(CallFeatures(program.graph().nodes().front(), isStored, {}));
}

TEST_CASE("the first row of a table whose conditions hold has the fact") {
  CHECK(Facts(kTable).source() == "ExecuTorch 9.9");
  CHECK(factOn("float32[2, 3]", "aten.softmax.int(x, 1)").path == "D");
  CHECK(factOn("float32[2, 3]", "aten.softmax.int(x, -2)").causes ==
        std::vector<std::string>{"dim=other"});
  CHECK(factOn("float32[2, 3, 4]", "aten.softmax.int(x, 0)").kind == Fact::Kind::Wrong);
  CHECK(factOn("float64[2, 3, 4]", "aten.softmax.int(x, 0)").step == "run");
}

TEST_CASE("a call in place, and one that leaves out a default, have the same fact") {
  CHECK(factOn("float32[2]", "aten.add_.Tensor(x, 2)").path == "D");
  CHECK(factOn("float32[2]", "aten.add.Tensor(x, 2, alpha=1)").path == "D");
  CHECK(factOn("float32[2]", "aten.add.Tensor(x, 2, alpha=3)").path == "DK");
}

TEST_CASE("nothing is known of a call that the samples do not cover") {
  CHECK(factOn("float32[2]", "aten.cos(x)").kind == Fact::Kind::Unknown);
  CHECK(factOn("float32[s0]", "aten.add.Tensor(x, 2)").kind == Fact::Kind::Unknown);
  CHECK(factOn("float16[2]", "aten.softmax.int(x, 0)").causes ==
        std::vector<std::string>{"dtypes=float16"});
}

}  // namespace
}  // namespace pt2opt
