// own_pass IN OUT: the default pipeline, and then a pass for a back end that has `matmul` but no
// `mm`.

#include <pt2opt.h>

#include <iostream>

namespace {

using namespace pt2opt;

void mmToMatmul(Rewriter& rewriter, const Options& /*options*/) {
  rewriter.forEachCall([&](Node& node) {
    if (node.op() != "aten.mm.default") return;
    Value& product = rewriter.insertCall(
        node, "aten.matmul.default",
        {{"self", *node.argument("self")}, {"other", *node.argument("mat2")}}, node.result()->type);
    rewriter.forward(*node.result(), product);
    rewriter.discard(node, "replaced");
  });
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 3) return 2;
  try {
    PassTable table = builtinPasses();
    table.passes.push_back(
        {.name = "mm-to-matmul", .summary = "Replace mm by matmul", .run = mmToMatmul});
    Package package = load(argv[1]);
    for (Program& program : package.programs) run(Pipeline(table, "default,mm-to-matmul"), program);
    save(package, argv[2]);
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
