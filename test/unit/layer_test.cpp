#include "ir/ops/layer.h"

#include <catch2/catch_test_macros.hpp>

#include "pass/builder.h"
#include "test/unit/texts.h"

namespace pt2opt {
namespace {

Layer firstLayerOf(const Program& program) {
  for (const Node& call : program.graph().nodes()) {
    if (const std::optional<Layer> layer = Layer::of(call)) return *layer;
  }
  throw inputError("there is no layer");
}

constexpr const char* kOperands = R"(
  input x: float32[2, 3, 8]
  input w: float32[4, 8]
  input b: float32[4]
)";

constexpr const char* kDecomposed = R"(
  v = aten.view(x, [6, 8])
  t = aten.permute(w, [1, 0])
  m = aten.addmm(b, v, t)
  y = aten.view(m, [2, 3, 4])
  z = aten.relu(y)
  return z
)";

}  // namespace

TEST_CASE("a linear layer has the same parts however it is spelt") {
  const Program whole =
      programOf(std::string(kOperands) + "y = aten.linear(x, w, b)\nz = aten.relu_(y)\nreturn z\n");
  const Program decomposed = programOf(std::string(kOperands) + kDecomposed);
  for (const Program* program : {&whole, &decomposed}) {
    const Layer layer = firstLayerOf(*program);
    CHECK(layer.kind() == Layer::Kind::Linear);
    CHECK(layer.bias()->name() == "b");
    CHECK(layer.weight()->tensorType()->sizes[layer.outputAxis()].is(4));
    CHECK((layer.batchViews() ? layer.batchViews()->before->self() : layer.input())->name() == "x");
    CHECK(layer.activation()->name() == "z");
  }
}

TEST_CASE("a convolution tells its groups and its output axis") {
  for (const char* call : {"aten.conv_transpose1d(x, w, groups=2)",
                           "aten.convolution(x, w, None, [1], [0], [1], True, [0], 2)"}) {
    const Program program =
        programOf("input x: float32[1, 4, 5]\ninput w: float32[4, 3, 2]\ny = " + std::string(call) +
                  "\nz = aten.relu(y)\nreturn y, z\n");
    const Layer layer = firstLayerOf(program);
    CHECK(layer.kind() == Layer::Kind::Convolution);
    CHECK(layer.groups() == 2);
    CHECK(layer.outputAxis() == 1);
    CHECK(layer.bias() == nullptr);
    // The activation is not its only reader.
    CHECK(layer.activation() == nullptr);
  }
}

TEST_CASE("a layer can be made again with a bias, or without") {
  const auto remade = [](const std::string& call, bool hasBias) {
    Program program = programOf(
        "input x: float32[4, 4]\ninput w: float32[4, 4]\ninput b: float32[4]\ny = " + call +
        "\nreturn y\n");
    applyEdit(program, {}, [&](Rewriter& rewriter) {
      const Layer layer = firstLayerOf(program);
      Value* bias = hasBias ? program.graph().inputs().back().get() : nullptr;
      Value& result =
          Builder(rewriter, layer.call()).layer(layer, *layer.weight(), *layer.input(), bias);
      CHECK(rewriter.replace(layer.call(), {&result}, {"replaced"}) == Reason::None);
    });
    return callToString(program.graph().nodes().front());
  };
  CHECK(remade("aten.mm(x, w)", true) == "aten.addmm(b, w, x)");
  CHECK(remade("aten.addmm(b, x, w)", false) == "aten.mm(w, x)");
  CHECK(remade("aten.addmm(b, x, w, alpha=2)", true) == "aten.addmm(b, w, x, alpha=2)");
  CHECK_THROWS_AS(remade("aten.addmm(b, x, w, alpha=2)", false), Error);
  CHECK(remade("aten.linear(x, w)", true) == "aten.linear(w, x, bias=b)");
  CHECK(remade("aten.linear(x, w, b)", false) == "aten.linear(w, x, None)");
}

}  // namespace pt2opt
