#include "test/fuzz/targets.h"

#include <sys/mman.h>

#include <mutex>

#include "cli/pipeline_file.h"
#include "eval/backend.h"
#include "io/archive.h"
#include "io/encoding/safetensors.h"
#include "io/pickled_tensor.h"
#include "io/saved_leaves.h"
#include "io/schema/call_structure.h"
#include "io/schema/guards.h"
#include "io/schema/program_json.h"
#include "io/schema/weight_notes.h"
#include "io/torch_save.h"
#include "ir/printer.h"
#include "ir/symbolic/symbols.h"
#include "ir/tensor/relayout.h"
#include "ir/verifier.h"
#include "match/apply.h"
#include "pass/runner.h"
#include "passes/passes.h"
#include "report/cost_report.h"
#include "report/dot.h"
#include "report/summary.h"
#include "support/encoding.h"
#include "text/text.h"

namespace pt2opt {
namespace {

std::shared_ptr<File> fileOf(std::string_view bytes = {}) {
  auto file = std::make_shared<File>(memfd_create("fuzz", 0), "fuzz");
  file->write(0, bytes);
  return file;
}

std::string jsonOf(const Program& program) {
  JsonWriter json;
  json.object([&] { writeProgramMembers(json, program); });
  return json.finish();
}

void fuzzArchive(std::string_view bytes) {
  const Package package = readArchive(readZip({fileOf(bytes), 0, bytes.size()}));
  for (const Program& program : package.programs) {
    verify(program);
    toText(Summary(program));
    WeightNotes::of(program);
  }
  OutputFile output(fileOf());
  ArchiveWriter(output, package.layout).write(package);
}

/// Gives it blank tensors, and then does with it what commands do.
void use(Program& program) {
  for (const auto& input : program.graph().inputs()) {
    const TensorType* type = input->tensorType();
    if (input->isStored() && type != nullptr)
      program.state[input->spec()->fqn].tensor = type->blank().value_or(Tensor());
  }
  verify(program);
  print(program, {.sourceLines = true});
  toDot(program);
  Guards(program).rewrittenFor(program, exampleSymbols(program));
  argumentsWithout(program, 0);
  pathsOfResults(program);
  toText(Cost::of(program), true);
  jsonOf(program);
}

void fuzzProgram(std::string_view bytes) {
  JsonDocument document{std::string(bytes)};
  Program program = readProgramJson(document);
  use(program);
}

/// LibTorch's schemas with a kernel that casts its first argument, so that the time goes to our
/// code.
class EchoBackend final : public Backend {
 public:
  const OperatorSchema* schema(const std::string& op) override { return libTorch().schema(op); }
  std::vector<std::string> operatorNames() override { return names; }
  size_t admitOperators(FunctionRef<void()> /*load*/) override { return 0; }
  int threads() const override { return 1; }
  void seed(uint64_t /*seed*/) override {}
  void setThreads(int /*count*/) override {}

  std::vector<Datum> call(const OperatorSchema& schema, const Arguments& arguments,
                          const CallOptions& /*options*/) override {
    if (std::optional<std::vector<Datum>> results = callMeta(schema, arguments)) return *results;
    throw inputError("it has no tensor");
  }

  std::optional<std::vector<Datum>> callMeta(const OperatorSchema& schema,
                                             const Arguments& arguments) override {
    Datum first = arguments.empty() ? Datum() : arguments[0].value_or(Datum());
    if (first.tensor() == nullptr) return std::nullopt;
    for (const std::optional<Datum>& argument : arguments) {
      if (const auto* dtype = argument ? std::get_if<DType>(argument->literal()) : nullptr)
        first = {Tensor::blank(*dtype, first.asTensor().geometry)};
    }
    return std::vector<Datum>(schema.returns.size(), first);
  }

  std::optional<std::vector<Datum>> callView(const OperatorSchema& /*schema*/,
                                             const Arguments& /*arguments*/) override {
    return std::nullopt;
  }

  std::vector<std::string> names = {"aten.add.Tensor", "aten.t.default"};
};

void fuzzText(std::string_view bytes) {
  static EchoBackend backend;
  const auto parse = [](std::string_view content) {
    return text::parse(content, "fuzz", []() -> Backend& { return backend; });
  };
  text::Parsed parsed = parse(toUtf8(std::string(bytes)));
  use(parsed.program);
  std::erase_if(parsed.tensors, [](const auto& entry) { return !text::fitsInline(entry.second); });
  const std::string printed = text::print(parsed.program, parsed.tensors, "");
  try {
    parse(printed);
  } catch (const Error& error) {
    throw internalError(std::string("what was printed does not read back: ") + error.what());
  }
}

/// Applies the rules too, so that the matcher and the conditions see whatever the parser lets pass.
void fuzzRules(std::string_view bytes) {
  constexpr std::string_view kProgram = R"(
    input x: float32[1, 2, s0, 4]
    input w: float32[4, 4]
    t = aten.transpose.int(x, 2, 3)
    scores = aten.matmul(x, t)
    scaled = aten.mul_.Tensor(scores, 0.5)
    p = aten.softmax.int(scaled, -1)
    a = aten.matmul(p, x)
    s = aten.sigmoid(a)
    g = aten.mul.Tensor(a, s)
    u = aten.t(w)
    m = aten.matmul(g, u)
    l = aten.log1p(m)
    [b, c] = aten.chunk(l, 2, -1)
    n, mean, deviation = aten.native_layer_norm(b, [2], None, None, 1e-05)
    y = aten.add.Tensor(n, c)
    return y
  )";
  // LibTorch takes longer to list its operators than a file takes to read.
  static EchoBackend schemas;
  static std::once_flag listed;
  std::call_once(listed, [] { schemas.names = libTorch().operatorNames(); });
  match::RuleSet rules(schemas);
  rules.read(toUtf8(std::string(bytes)), "fuzz");
  Program program = text::parse(kProgram, "fuzz", libTorch).program;
  const auto apply = [&](Rewriter& rewriter, const Options& /*options*/) {
    match::applyRules(rewriter, rules, {.action = "rewritten"});
  };
  const PassTable table{{{.name = "rules", .run = apply}}};
  run(Pipeline(table, "rules"), program);
  use(program);
}

void fuzzSafetensors(std::string_view bytes) {
  for (const auto& [key, tensor] : readSafetensors(fileOf(bytes)).tensors)
    streamElements(tensor, [](std::string_view) {});
}

/// The fuzzer would never get past a zip's checksums, so the archive around the pickle is ours.
void fuzzPickle(std::string_view bytes) {
  OutputFile saved(fileOf());
  ZipWriter zip(saved, "archive/");
  zip.add("data.pkl", bytes);
  for (const char* key : {"data/0", "data/1", "data/2", "data/3"})
    zip.add(key, std::string(256, '\1'));
  zip.finish();
  const StoragePtr storage = fileStorage(saved.writtenSince(0));
  Program program;
  try {
    readPickledState(*storage, true, program.state);
    verify(program);
    writePickledState(saved, program, true);
  } catch (const Error&) {
    withLeaves(*withDevice(*storage, {"cuda", 1}),
               std::vector<std::optional<Leaf>>(readSavedLeaves(*storage).size()));
  }
}

void fuzzPipeline(std::string_view bytes) {
  static const PassTable table = builtinPasses();
  if (bytes.starts_with('{') || bytes.starts_with('[')) {
    Pipeline pipeline(table);
    cli::appendPipelineFile(pipeline, JsonText(std::string(bytes)));
  } else {
    Pipeline(table).append(bytes);
  }
}

}  // namespace

bool fuzz(std::string_view target, std::string_view bytes) {
  static const std::map<std::string_view, void (*)(std::string_view)> kTargets = {
      {"archive", fuzzArchive}, {"program", fuzzProgram},   {"safetensors", fuzzSafetensors},
      {"pickle", fuzzPickle},   {"pipeline", fuzzPipeline}, {"text", fuzzText},
      {"rules", fuzzRules}};
  try {
    kTargets.at(target)(bytes);
    return true;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal) throw;
    return false;
  }
}

}  // namespace pt2opt
