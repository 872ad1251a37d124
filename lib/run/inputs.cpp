#include "run/inputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "io/encoding/foreign.h"
#include "io/encoding/safetensors.h"
#include "ir/symbolic/symbols.h"
#include "run/decoding_steps.h"
#include "run/generator.h"
#include "run/signature.h"
#include "support/text.h"

namespace pt2opt {
namespace fs = std::filesystem;
namespace {

std::vector<Datum> laidOut(const Program& program, std::vector<Datum> data) {
  const std::vector<Value*> inputs = program.inputsOfKind(InputKind::User);
  for (size_t i = 0; i < data.size(); ++i) {
    if (Tensor* tensor = data[i].tensor())
      *tensor = inRecordedLayout(*tensor, *inputs[i]->tensorType());
  }
  return data;
}

std::vector<Datum> readBatch(const Program& program, const GivenBatch& batch,
                             Backend* floatCaster) {
  const std::vector<SavedLeaf> leaves = batch.read();
  // A plain dict names its tensors; only export knows how it named the leaves of a nest.
  const bool isFlatDict = std::ranges::all_of(leaves, &SavedLeaf::isTopLevelMember);
  return laidOut(program, matchInputs(program, leaves, isFlatDict, floatCaster));
}

/// The data files of a folder, in natural order: batch2 before batch10.
std::vector<std::string> filesIn(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code failure;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, failure)) {
    const bool isData = isOneOf(lowercase(entry.path().extension().string()),
                                {".safetensors", ".pt", ".pth", ".bin"});
    if (isData && !entry.path().filename().string().starts_with('.')) paths.push_back(entry.path());
  }
  if (failure)
    throw Error(ErrorKind::Io, fmt::format("{}: cannot list: {}", folder, failure.message()));
  if (paths.empty()) throw inputError(folder + ": has no .safetensors, .pt, .pth or .bin files");
  std::ranges::sort(paths, [](const std::string& a, const std::string& b) {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  });
  return paths;
}

/// Up to three other settings of the symbols: the example's sizes moved by one, at the low end of
/// their ranges, and towards the high end.
std::vector<SymbolValues> otherSizes(const Program& program, const SymbolValues& example) {
  constexpr int64_t kCheapSize = 64;
  std::vector<SymbolValues> variants(3, example);
  for (const auto& [symbol, value] : example) {
    const auto found = program.ranges.find(symbol);
    const Range range = found != program.ranges.end() ? found->second : Range();
    const int64_t size = std::get<int64_t>(value);
    const int64_t least = std::min(size, std::max<int64_t>(range.min.value_or(0), 2));
    const int64_t most = std::max(size, range.max.value_or(INT64_MAX));
    variants[0][symbol] = size < most ? size + 1 : std::max(least, size - 1);
    variants[1][symbol] = least;
    variants[2][symbol] = most <= kCheapSize ? most : std::min(most, (2 * size) + 1);
  }
  std::vector<SymbolValues> distinct;
  for (const SymbolValues& variant : variants) {
    if (variant != example && std::ranges::find(distinct, variant) == distinct.end())
      distinct.push_back(variant);
  }
  return distinct;
}

/// A batch of the sizes that `symbols` give. It is made from `samples` where there are some, since
/// random token ids or masks may mean nothing to the model.
Batch generatedBatch(const Program& program, Backend& backend, const SymbolValues& symbols,
                     const std::vector<Datum>& samples, SampleUse use = SampleUse::Elements) {
  std::vector<std::string> settings;
  for (const auto& [symbol, value] : symbols) settings.push_back(symbol + "=" + toString(value));
  return {"generated inputs" + (settings.empty() ? "" : " with " + join(settings, ", ")), true,
          [&program, &backend, symbols, samples, use] {
            return laidOut(program, makeUpInputs(program, backend, symbols, samples, use));
          }};
}

}  // namespace

std::vector<SymbolValues> smallSizes(const Program& program, const SymbolValues& example) {
  std::vector<SymbolValues> variants;
  const auto offer = [&](const SymbolValues& variant) {
    const bool isNew = variant != example && std::ranges::count(variants, variant) == 0;
    if (isNew && acceptsSizes(program, variant)) variants.push_back(variant);
    return acceptsSizes(program, variant);
  };
  for (const int64_t size : {1, 0}) {
    SymbolValues together = example;
    for (const auto& [symbol, value] : example) {
      SymbolValues alone = example;
      alone[symbol] = size;
      if (offer(alone)) together[symbol] = size;
    }
    offer(together);
    // Several sizes of 1 can turn a copy into a view. With all sizes at 1 that would not show, as
    // there is no order of elements left to get wrong.
    for (const auto& [symbol, value] : size == 1 ? example : SymbolValues()) {
      SymbolValues allButOne = together;
      allButOne[symbol] = value;
      offer(allButOne);
    }
  }
  return variants;
}

std::vector<SavedLeaf> readLeaves(const std::string& path) {
  const std::shared_ptr<const File> file = File::open(path);
  const std::string start = startOf(*file);
  if (start.starts_with("PK") && !startsLikeSafetensors(start))
    return readSavedLeaves(*fileStorage({file, 0, file->size()}));
  std::vector<SavedLeaf> leaves;
  for (auto& [name, tensor] : readSafetensors(file).tensors)
    leaves.push_back({{name}, std::move(tensor), true});
  return leaves;
}

std::vector<Datum> readSampleInputs(const Program& program) {
  // The samples were saved in the order of the inputs. Their keys are ignored, since one may be the
  // name of some other input.
  std::vector<SavedLeaf> leaves = readSavedLeaves(*program.sampleInputs);
  for (SavedLeaf& leaf : leaves) {
    leaf.keys.clear();
    const auto* tensor = std::get_if<Tensor>(&leaf.value);
    if (tensor != nullptr && !tensor->hasValues() && !tensor->device.isMeta())
      throw inputError("they are fake tensors, which have no values");
  }
  return matchInputs(program, leaves, false);
}

std::vector<Datum> generateInputs(const Program& program, Backend& backend,
                                  const SymbolValues& symbols, const std::vector<Datum>& samples) {
  return laidOut(program, makeUpInputs(program, backend, symbols, samples, SampleUse::Elements));
}

std::vector<Datum> inDTypesOf(const Program& program, std::vector<Datum> data, Backend& backend) {
  const std::vector<Value*> inputs = program.inputsOfKind(InputKind::User);
  std::map<std::tuple<StoragePtr, Dims, Dims, int64_t, DType>, Datum> casts;
  for (size_t i = 0; i < data.size(); ++i) {
    const Tensor* tensor = data[i].tensor();
    const TensorType* type = inputs[i]->tensorType();
    if (tensor == nullptr || type == nullptr || !tensor->hasValues() ||
        tensor->dtype == type->dtype)
      continue;
    const auto& [sizes, strides, offset] = tensor->geometry;
    const auto [cast, isNew] =
        casts.try_emplace({tensor->storage, sizes, strides, offset, type->dtype});
    if (isNew) cast->second = backend.cast(data[i], type->dtype);
    data[i] = cast->second;
  }
  return data;
}

GivenBatch GivenBatch::of(std::string label, const std::vector<Leaf>& inputs) {
  std::vector<SavedLeaf> leaves;
  for (const Leaf& input : inputs) leaves.push_back({.value = input});
  return {std::move(label), [leaves] { return leaves; }};
}

std::vector<GivenBatch> batchFilesIn(const std::vector<std::string>& paths) {
  std::vector<GivenBatch> batches;
  for (const std::string& path : paths) {
    std::error_code ignored;
    for (const std::string& file :
         fs::is_directory(path, ignored) ? filesIn(path) : std::vector{path})
      batches.push_back({file, [file] { return readLeaves(file); }});
  }
  return batches;
}

std::vector<Batch> batchesFrom(const Program& program, const std::vector<GivenBatch>& given,
                               Backend* floatCaster) {
  std::vector<Batch> batches;
  for (const GivenBatch& batch : inDecodingSteps(program, given)) {
    const auto load = [&program, batch, floatCaster] {
      return within(batch.label, [&] { return readBatch(program, batch, floatCaster); });
    };
    batches.push_back(
        {.label = batch.label, .load = load, .continuesSequence = batch.continuesSequence});
  }
  return batches;
}

std::vector<Batch> defaultBatches(const Program& program, Backend& backend, bool variesSizes,
                                  FunctionRef<void(const std::string&)> warn,
                                  const std::vector<SymbolValues>& largeSizes) {
  std::vector<Batch> batches;
  std::vector<Datum> samples;
  if (program.sampleInputs) {
    program.sampleInputs->check();
    try {
      samples = readSampleInputs(program);
      batches.push_back({"the sample inputs", false, [samples] { return samples; }});
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Input) throw;
      warn(std::string("using generated inputs, as the sample inputs cannot be: ") + error.what());
    }
  }
  const SymbolValues example = exampleSymbols(program);
  if (batches.empty()) batches.push_back(generatedBatch(program, backend, example, {}));
  if (!variesSizes) return batches;
  const std::vector<SymbolValues> tried = otherSizes(program, example);
  for (const SymbolValues& symbols : tried)
    batches.push_back(generatedBatch(program, backend, symbols, samples));
  // A sample of zeros, or a mask of ones, would hide most differences.
  if (std::ranges::any_of(samples, [](const Datum& datum) { return datum.tensor() != nullptr; })) {
    batches.push_back(generatedBatch(program, backend, example, samples, SampleUse::Bounds));
    batches.back().hasRandomIds = std::ranges::any_of(samples, [](const Datum& datum) {
      return datum.tensor() != nullptr && numberKind(datum.tensor()->dtype) == NumberKind::Integer;
    });
  }
  for (const SymbolValues& symbols : largeSizes) {
    if (std::ranges::count(tried, symbols) == 0)
      batches.emplace_back(generatedBatch(program, backend, symbols, samples)).isLarge = true;
  }
  for (const SymbolValues& symbols : smallSizes(program, example))
    batches.emplace_back(generatedBatch(program, backend, symbols, samples)).isDoubtful = true;
  return batches;
}

}  // namespace pt2opt
