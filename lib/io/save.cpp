#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "io/archive.h"
#include "io/encoding/foreign.h"
#include "io/encoding/safetensors.h"
#include "io/json_form.h"
#include "io/package.h"
#include "support/text.h"

namespace pt2opt {
namespace fs = std::filesystem;
namespace {

bool overwrites(const OutputFile& output, const Package& package) {
  return std::ranges::any_of(
      package.paths, [&](const std::string& path) { return isSameFile(path, output.path()); });
}

bool isForeignCheckpoint(const std::string& path) {
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) return false;
  const std::shared_ptr<const File> file = File::open(path);
  try {
    return !readSafetensors(file).metadata.contains(kWeightsIdKey);
  } catch (const Error&) {
    return startsLikeSafetensors(startOf(*file));
  }
}

/// The file beside a JSON output. Nobody named it, so it must not be someone's checkpoint.
std::string impliedWeights(const std::string& json) {
  std::string path = fs::path(json).replace_extension(".safetensors");
  if (std::error_code ignored; !fs::exists(json, ignored) && isForeignCheckpoint(path)) {
    throw usageError(
        fmt::format("{}: was not written by pt2opt, and the weights of {} would replace it", path,
                    json),
        "choose another name, or say where they go with --weights-out");
  }
  return path;
}

}  // namespace

Destination::Destination(const std::string& path, std::string weightsPath) {
  if (isArchive(path) && !weightsPath.empty()) {
    throw usageError(path + ": an archive holds its own weights",
                     "--weights-out is for a .json output");
  }
  if (!isArchive(path) && weightsPath.empty()) weightsPath = impliedWeights(path);
  if (!weightsPath.empty() && isSameFile(path, weightsPath))
    throw usageError(path + ": cannot hold both the program and its weights");
  main_ = std::make_unique<OutputFile>(path);
  if (!weightsPath.empty()) weights_ = std::make_unique<OutputFile>(weightsPath);
}

Destination::~Destination() = default;

bool Destination::isArchive(const std::string& path) {
  const std::string name = lowercase(path);
  if (name.ends_with(".pt2") || name.ends_with(".json")) return name.ends_with(".pt2");
  throw usageError(path + ": its extension does not say what to write", "end it in .pt2 or .json");
}

const std::string& Destination::folder() const { return (weights_ ? weights_ : main_)->folder(); }

std::vector<std::string> Destination::paths() const {
  return weights_ ? std::vector{main_->path(), weights_->path()} : std::vector{main_->path()};
}

void Destination::checkAgainst(const Package& package) const {
  if (!weights_ && package.paths.size() <= 1) return;
  for (const OutputFile* output : {main_.get(), weights_.get()}) {
    if (output == nullptr || !overwrites(*output, package)) continue;
    throw usageError(
        output->path() +
            ": is also an input, and a JSON and its weights cannot be replaced in one step",
        "write to other names, then move both");
  }
}

void Destination::copyAhead(const Package& package, FunctionRef<bool()> hasTime) {
  if (weights_) return;
  archive_ = std::make_unique<ArchiveWriter>(*main_, package.layout);
  archive_->copyAhead(package, hasTime);
}

void Destination::write(const Package& package) {
  checkAgainst(package);
  if (weights_) {
    writeJsonForm(*main_, *weights_, package);
    weights_->flush();
  } else {
    if (!archive_) archive_ = std::make_unique<ArchiveWriter>(*main_, package.layout);
    archive_->write(package);
  }
  overwrites(*main_, package) ? main_->sync() : main_->flush();
}

void Destination::commit() {
  // The JSON goes first: it names its weights by id, so the moment in between cannot go unnoticed.
  main_->commit();
  if (weights_) weights_->commit();
}

void save(const Package& package, const std::string& path) {
  Destination destination(path);
  destination.write(package);
  destination.commit();
}

}  // namespace pt2opt
