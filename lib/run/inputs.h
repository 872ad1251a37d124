#pragma once

#include <functional>
#include <string>
#include <vector>

#include "eval/backend.h"
#include "io/saved_leaves.h"
#include "ir/program.h"

namespace pt2opt {

/// The inputs for one call. They are read or made when asked for, so many batches cost no memory.
struct Batch {
  /// For messages: a path, "the sample inputs", "generated inputs with s0=5".
  std::string label;
  /// The inputs are made up, so the program may rightly reject them.
  bool isGenerated = false;
  /// One datum per user input.
  std::function<std::vector<Datum>()> load;
  /// It has a size of 0 or 1, which many programs reject although their ranges allow it.
  bool isDoubtful = false;
  /// It has a size far beyond the example's, which the program may not be made for either.
  bool isLarge = false;
  /// Its integers are random, where the sample has real ones. A model may be unstable at single
  /// tokens of such nonsense, so that sound rounding changes their rows entirely.
  bool hasRandomIds = false;
  /// It is a later step of the sequence of tokens that the batch before it belongs to.
  bool continuesSequence = false;
};

/// The inputs for one call as a user gives them, before they are matched with those of a program.
struct GivenBatch {
  /// Inputs in memory, by position.
  static GivenBatch of(std::string label, const std::vector<Leaf>& inputs);

  /// For messages, such as its path.
  std::string label;
  std::function<std::vector<SavedLeaf>()> read;
  bool continuesSequence = false;
};

/// The settings of the symbols at which to try sizes 0 and 1, which export rules out but callers
/// may pass. They are each symbol alone at 1 and at 0, all symbols together at 1 and at 0, and all
/// but one at 1. Those outside the ranges of the program are left out.
std::vector<SymbolValues> smallSizes(const Program& program, const SymbolValues& example);

/// What a safetensors or `torch.save` file holds.
std::vector<SavedLeaf> readLeaves(const std::string& path);

/// One datum per user input, for a program that has sample inputs. Throws an input error if they
/// cannot be read or do not fit.
std::vector<Datum> readSampleInputs(const Program& program);

/// Inputs of the sizes that `symbols` give: `samples` tiled or cropped, and where there are none,
/// seeded random ones whose integers are 0 or 1.
std::vector<Datum> generateInputs(const Program& program, Backend& backend,
                                  const SymbolValues& symbols, const std::vector<Datum>& samples);

/// `data` in the dtypes of the program's user inputs. A tensor that is passed twice stays one.
std::vector<Datum> inDTypesOf(const Program& program, std::vector<Datum> data, Backend& backend);

/// One batch for each path, labelled by it. A folder stands for the safetensors and `torch.save`
/// files in it, by name.
std::vector<GivenBatch> batchFilesIn(const std::vector<std::string>& paths);

/// One for each, except that a sequence of tokens is cut up as inDecodingSteps() says.
/// `floatCaster` is as for matchInputs().
std::vector<Batch> batchesFrom(const Program& program, const std::vector<GivenBatch>& given,
                               Backend* floatCaster = nullptr);

/// The program's sample inputs, or else seeded random ones. With `variesSizes`, more batches follow
/// at other values of each dynamic size, then at `largeSizes`, and last at 1 and 0. `warn` hears
/// why sample inputs could not be used.
std::vector<Batch> defaultBatches(const Program& program, Backend& backend, bool variesSizes,
                                  FunctionRef<void(const std::string&)> warn,
                                  const std::vector<SymbolValues>& largeSizes = {});

}  // namespace pt2opt
