// own_pass IN OUT: the default pipeline, and then a pass for a back end that has `addmm` but no
// `mm`.

#include <pt2opt.h>

#include <iostream>

namespace {

using namespace pt2opt;

void mmToAddmm(Rewriter& rewriter, const Options& /*options*/) {
  rewriter.forEachCall([&](Node& node) {
    if (node.op() != "aten.mm.default") return;
    const Argument& left = *node.argument("self");
    const Node& zero = rewriter.create(node, {"aten.new_zeros", {left, Argument::of(Dims())}});
    const std::vector operands = {Argument::of(*zero.result()), left, *node.argument("mat2")};
    const Node& product = rewriter.create(node, {"aten.addmm", operands, {{"beta", {0}}}});
    rewriter.replace(node, product, {"replaced"});
  });
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  try {
    PassTable table = builtinPasses();
    table.passes.push_back(
        {.name = "mm-to-addmm", .summary = "Replace mm by addmm", .run = mmToAddmm});
    Package package = load(argv[1]);
    for (Program& program : package.programs) run(Pipeline(table, "default,mm-to-addmm"), program);
    save(package, argv[2]);
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
