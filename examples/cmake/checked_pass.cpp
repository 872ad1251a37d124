// checked_pass IN OUT PASSES MIN_SNR: a pass for one target that replaces each layer by five calls,
// and a check of the result on a batch in memory. The batch fits examples/tiny.

#include <pt2opt.h>

#include <iostream>

namespace {

using namespace pt2opt;

// Shows what 8-bit activations would cost:
//
//   y = aten.linear(x, w, b)  =>  y = aten.linear(clamp(round(x / s), -128, 127) * s, w, b)
void roundInputs(Rewriter& rewriter, const Options& /*options*/) {
  constexpr double kScale = 1.0 / 16;
  if (rewriter.target().name != "xnnpack") return;
  rewriter.forEachCall([&](Node& call) {
    const std::optional<Layer> layer = Layer::of(call);
    if (!layer || layer->kind() == Layer::Kind::Embedding) return;
    if (layer->input()->tensorType()->dtype != DType::Float32)
      return rewriter.report().kept(call, Reason::Unsupported, "it is not in float32");
    const Builder b(rewriter, call);
    Value& steps = b.clamp(b.round(b.div(*layer->input(), kScale)), -128, 127);
    Value& result = b.layer(*layer, b.mul(steps, kScale), *layer->weight(), layer->bias());
    const Reason reason = rewriter.replace(call, {&result}, {"rounded"});
    if (reason != Reason::None) rewriter.report().kept(call, reason);
  });
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  try {
    PassTable table = builtinPasses();
    table.passes.push_back(
        {.name = "round-inputs", .run = roundInputs, .exactness = Exactness::Lossy});
    Package package = load(argv[1]);
    Program& program = package.select("");
    Package original = load(argv[1]);
    const Log log = run(Pipeline(table, argv[3]), program, {.keepsSteps = true});

    const std::array numbers = {0.3F, -1.7F};
    const Tensor x = Tensor::fromBytes(DType::Float32, {1, 2}, bytesOf(numbers));
    const CheckVerdict verdict = check(
        original.select(""), program, log,
        {.batches = {GivenBatch::of("my batch", {x})}, .demands = {.minSnr = std::stod(argv[4])}});
    std::cout << toText(verdict.comparison);
    if (!verdict.hasPassed()) return 1;
    save(package, argv[2]);
  } catch (const Error& error) {
    std::cerr << error.what() << '\n';
    return 3;
  }
}
