#include <fmt/format.h>

#include "cli/allocator.h"
#include "cli/operators.h"
#include "cli/outputs.h"
#include "cli/terminal.h"
#include "io/schema/call_structure.h"
#include "report/listing.h"
#include "run/inputs.h"
#include "run/instance.h"
#include "run/joined_batches.h"
#include "support/text.h"
#include "support/threads.h"

namespace pt2opt::cli {
namespace {

/// A number becomes a tensor without dimensions. Nothing for None, a string and the like.
std::optional<Tensor> toTensor(const Datum& result, Backend& backend) {
  if (const Tensor* tensor = result.tensor()) return backend.resolved(*tensor);
  if (const auto* flag = std::get_if<bool>(result.literal()))
    return Tensor::fromBytes(DType::Bool, {}, bytesOf(*flag));
  if (const auto* integer = std::get_if<int64_t>(result.literal()))
    return Tensor::fromBytes(DType::Int64, {}, bytesOf(*integer));
  if (const auto* real = std::get_if<double>(result.literal()))
    return Tensor::fromBytes(DType::Float64, {}, bytesOf(*real));
  return std::nullopt;
}

std::vector<Batch> batchesToRun(const Program& program, const std::vector<std::string>& paths) {
  if (!paths.empty()) return batchesFrom(program, batchFilesIn(paths));
  if (!program.sampleInputs && !program.inputsOfKind(InputKind::User).empty())
    terminal::warn("using generated inputs, as there are no sample inputs; --inputs gives others");
  return defaultBatches(program, libTorch(), false,
                        [](const std::string& message) { terminal::warn(message); });
}

}  // namespace

Exit runProgram(const RunFlags& flags) {
  if (!lowercase(flags.output).ends_with(".safetensors"))
    throw usageError(flags.output + ": results are saved as safetensors", "end it in .safetensors");
  setThreadLimit(flags.threads);
  keepFreedTensorMemory();
  preloadLibTorch();
  std::vector<Package>& packages = flags.source.load();
  Package& package = packages.front();
  const Program& program = package.select(flags.source.program);
  const std::vector<Batch> batches = batchesToRun(program, flags.inputs);
  Outputs outputs(packages);
  for (const Batch& batch : batches) {
    if (!flags.inputs.empty()) outputs.willRead(batch.label);
  }
  outputs.willWrite(flags.output);
  OutputFile file(flags.output);
  prepareOperators(flags.operators, {&program});

  const std::vector<std::string> names = pathsOfResults(program);
  Backend& backend = libTorch();
  Instance instance(program, backend);
  JoinedBatches results(file.folder());
  for (size_t batch = 0; batch < batches.size(); ++batch) {
    terminal::progress("run", batch, batches.size());
    const std::vector<Datum> inputs = batches[batch].load();
    backend.seed(batch);
    const Instance::Outcome outcome = within(package.paths.front(), [&] {
      return within(batches[batch].label, [&] { return instance.call(inputs); });
    });
    for (size_t i = 0; i < names.size(); ++i) {
      const std::optional<Tensor> tensor = toTensor(outcome.results[i], backend);
      if (tensor && !tensor->hasValues())
        throw inputError(fmt::format("result '{}' has no values", names[i]));
      if (tensor) results.add(names[i], *tensor, batch);
    }
  }
  Listing saved{"", {"saved", "type"}, "ll"};
  for (const auto& [key, type] : results.writeTo(file)) saved.rows.push_back({{key, type}});
  file.commit();
  const std::string source =
      batches.size() == 1 ? batches.front().label : fmt::format("{} batches", batches.size());
  terminal::inform(printable("ran on " + source) + "\n" + toText(saved, terminal::isVerbose()));
  return Exit::Done;
}

}  // namespace pt2opt::cli
