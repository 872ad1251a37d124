#include "test/fuzz/targets.h"

#include <sys/mman.h>

#include "cli/pipeline_file.h"
#include "io/archive.h"
#include "io/encoding/safetensors.h"
#include "io/schema/program_json.h"
#include "io/torch_save.h"
#include "ir/printer.h"
#include "ir/relayout.h"
#include "ir/verifier.h"
#include "passes/passes.h"
#include "report/dot.h"
#include "report/summary.h"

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
  }
  OutputFile output(fileOf());
  ArchiveWriter(output, package.layout).write(package);
}

void fuzzProgram(std::string_view bytes) {
  JsonDocument document{std::string(bytes)};
  Program program = readProgramJson(document);
  for (const auto& input : program.graph().inputs()) {
    const TensorType* type = input->tensorType();
    if (input->isStored() && type != nullptr)
      program.state[input->spec->fqn].tensor = type->blank().value_or(Tensor());
  }
  verify(program);
  print(program, {.sourceLines = true});
  toDot(program);
  jsonOf(program);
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
    readSavedLeaves(*storage);
  }
}

void fuzzPipeline(std::string_view bytes) {
  static const PassTable table = builtinPasses();
  if (bytes.starts_with('{') || bytes.starts_with('[')) {
    cli::parsePipelineFile(table, std::string(bytes));
  } else {
    Pipeline(table).append(bytes);
  }
}

}  // namespace

bool fuzz(std::string_view target, std::string_view bytes) {
  static const std::map<std::string_view, void (*)(std::string_view)> kTargets = {
      {"archive", fuzzArchive},
      {"program", fuzzProgram},
      {"safetensors", fuzzSafetensors},
      {"pickle", fuzzPickle},
      {"pipeline", fuzzPipeline}};
  try {
    kTargets.at(target)(bytes);
    return true;
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal) throw;
    return false;
  }
}

}  // namespace pt2opt
