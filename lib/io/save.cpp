#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "io/archive.h"
#include "io/encoding/foreign.h"
#include "io/encoding/safetensors.h"
#include "io/json_form.h"
#include "io/package.h"
#include "io/text_form.h"
#include "support/text.h"

namespace pt2opt {
namespace fs = std::filesystem;
namespace {

/// Whether `output` will replace one of the files that the package was read from.
bool overwrites(const OutputFile& output, const Package& package) {
  return std::ranges::any_of(
      package.paths, [&](const std::string& path) { return isSameFile(path, output.path()); });
}

bool mentions(const std::string& path, std::string_view text) {
  const std::shared_ptr<const File> file = File::open(path);
  return contains(file->load(0, file->size()).view(), text);
}

/// Whether there is a safetensors file at `path` that pt2opt did not write as a program's weights.
bool isForeignCheckpoint(const std::string& path) {
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) return false;
  const std::shared_ptr<const File> file = File::open(path);
  try {
    return !readSafetensors(file).metadata.contains(kWeightsIdKey);
  } catch (const Error&) {
    return startsLikeSafetensors(startOf(*file));
  }
}

/// The id in a weights file; empty if the file is missing, or if pt2opt did not write it.
std::string idOfWeights(const std::string& path) {
  try {
    const TextMap metadata = readSafetensors(File::open(path)).metadata;
    const auto id = metadata.find(kWeightsIdKey);
    return id != metadata.end() ? id->second : "";
  } catch (const Error&) {
    return "";
  }
}

void checkNoInputIsReplaced(const OutputFile* main, const OutputFile* weights,
                            const Package& package) {
  for (const OutputFile* output : {main, weights}) {
    if (output == nullptr || !overwrites(*output, package)) continue;
    throw usageError(
        fmt::format("{}: is also an input, and a {} and its weights cannot be replaced in one step",
                    output->path(), package.isText ? "text" : "JSON"),
        "write to other names, then move both");
  }
}

/// `model.json` and `model.ir` both keep their weights in `model.safetensors`. Throws if writing
/// `main` would replace the weights that the other of the two refers to.
void checkSiblingKeepsWeights(const std::string& weights, const std::string& main) {
  const std::string sibling = fs::path(main).replace_extension(namesText(main) ? ".json" : ".ir");
  if (std::error_code ignored;
      !fs::is_regular_file(sibling, ignored) || !fs::exists(weights, ignored))
    return;
  if (const std::string id = idOfWeights(weights); id.empty() || !mentions(sibling, id)) return;
  throw usageError(
      fmt::format("{}: holds the weights of {}, and those of {} differ", weights, sibling, main),
      "choose another name, or say where they go with --weights-out");
}

/// The default weights path for a JSON or a text. The user did not choose it, so it must not
/// replace a checkpoint of theirs.
std::string impliedWeights(const std::string& json) {
  std::string path = fs::path(json).replace_extension(".safetensors");
  // A program that pt2opt did not write has no id, and the file beside it is taken for its weights.
  const auto isOtherwiseItsWeights = [&] {
    std::error_code ignored;
    return fs::is_regular_file(json, ignored) && !mentions(json, "\"weights_id\"");
  };
  if (isForeignCheckpoint(path) && !isOtherwiseItsWeights()) {
    throw usageError(
        fmt::format("{}: was not written by pt2opt as weights, and those of {} would replace it",
                    path, json),
        "choose another name, or say where they go with --weights-out");
  }
  return path;
}

}  // namespace

Destination::Destination(const std::string& path, std::string weightsPath) {
  if (isArchive(path) && !weightsPath.empty()) {
    throw usageError(path + ": an archive holds its own weights",
                     "--weights-out is for a .json or .ir output");
  }
  areWeightsImplied_ = !isArchive(path) && weightsPath.empty();
  if (areWeightsImplied_) weightsPath = impliedWeights(path);
  if (!weightsPath.empty() && isSameFile(path, weightsPath))
    throw usageError(path + ": cannot hold both the program and its weights");
  main_ = std::make_unique<OutputFile>(path);
  if (!weightsPath.empty()) weights_ = std::make_unique<OutputFile>(weightsPath);
}

Destination::~Destination() = default;

bool Destination::isArchive(const std::string& path) {
  const std::string name = lowercase(path);
  if (name.ends_with(".pt2") || name.ends_with(".json") || namesText(name))
    return name.ends_with(".pt2");
  throw usageError(path + ": its extension does not say what to write",
                   "end it in .pt2, .json or .ir");
}

const std::string& Destination::folder() const { return (weights_ ? weights_ : main_)->folder(); }

std::vector<std::string> Destination::paths() const {
  return weights_ ? std::vector{main_->path(), weights_->path()} : std::vector{main_->path()};
}

void Destination::checkAgainst(const Package& package) const {
  if (!weights_ && package.paths.size() <= 1) return;
  // A text may need no weights file, or one equal to the file that is there. That shows only on
  // writing it, so writeBesideWeights() checks.
  if (weights_ && (package.isText || namesText(main_->path()))) return;
  checkNoInputIsReplaced(main_.get(), weights_.get(), package);
}

void Destination::copyAhead(const Package& package, FunctionRef<bool()> hasTime) {
  if (weights_) return;
  archive_ = std::make_unique<ArchiveWriter>(*main_, package.layout);
  archive_->copyAhead(package, hasTime);
}

void Destination::write(const Package& package) {
  checkAgainst(package);
  if (weights_) {
    writeBesideWeights(package);
  } else {
    if (!archive_) archive_ = std::make_unique<ArchiveWriter>(*main_, package.layout);
    archive_->write(package);
  }
  overwrites(*main_, package) ? main_->sync() : main_->complete();
}

void Destination::writeBesideWeights(const Package& package) {
  const bool isText = namesText(main_->path());
  if (package.programs.size() != 1) {
    throw usageError(fmt::format("{}: a {} file holds one program, and the input has several",
                                 main_->path(), isText ? "text" : "JSON"),
                     "choose one with --program");
  }
  const std::string id = (isText ? writeTextForm : writeJsonForm)(*main_, *weights_, package);
  if (id.empty()) return weights_.reset();
  if (id != idOfWeights(weights_->path())) {
    checkNoInputIsReplaced(main_.get(), weights_.get(), package);
    if (areWeightsImplied_) checkSiblingKeepsWeights(weights_->path(), main_->path());
  }
  overwrites(*weights_, package) ? weights_->sync() : weights_->complete();
}

void Destination::commit() {
  // Two files cannot be replaced in one step. The program goes first because it names its weights
  // by id: should we be stopped in between, loading it fails rather than use the old weights.
  main_->commit();
  if (weights_) weights_->commit();
}

void save(const Package& package, const std::string& path) {
  Destination destination(path);
  destination.write(package);
  destination.commit();
}

}  // namespace pt2opt
