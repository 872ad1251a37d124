#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ir/program.h"

namespace pt2opt {

class ArchiveWriter;
class Backend;
class OutputFile;

/// All that is in a file: its programs, and whatever else has to pass through.
struct Package {
  /// How a `.pt2` of it is laid out.
  enum class Layout {
    /// Since PyTorch 2.9.
    Archive,
    /// PyTorch 2.8.
    PickledArchive,
    /// PyTorch 2.5 to 2.7, and ExecuTorch.
    FlatZip,
  };

  /// The program of that name. For an empty name: the only program, or else the one called "model".
  /// Throws a usage error if there is none.
  Program& select(const std::string& name);

  Layout layout = Layout::Archive;
  /// It was read from JSON and safetensors.
  bool isJson = false;
  std::vector<Program> programs;
  /// The other entries of the archive, by their path below its root.
  std::map<std::string, StoragePtr, std::less<>> files;
  /// The files that it was read from. The first is the path that load() was given.
  std::vector<std::string> paths;
  std::vector<std::string> warnings;
  /// It was read from the text form.
  bool isText = false;
};

/// "archive", "pickled-archive" or "flat-zip".
std::string_view nameOf(Package::Layout layout);

struct LoadOptions {
  /// The safetensors file or index of a JSON or text program; by default the one beside it.
  std::string weights;
  /// Pairs of FQNs that are one tensor, of which the weights file may hold either.
  std::vector<std::pair<std::string, std::string>> ties;
  /// Checks the lines of a text that were written by hand. By default LibTorch, on first need.
  Backend* backend = nullptr;
};

/// Reads a `.pt2`, a JSON program or a text, whichever the content is, and verifies it. Tensors
/// stay in their files, which must not change while the package lives.
Package load(const std::string& path, const LoadOptions& options = {});

/// Changes the package to today's layout and schema, or throws if PyTorch could not load that.
void upgrade(Package& package);

/// The files that a package is saved to. They appear on commit(), or not at all.
class Destination {
 public:
  /// The extension of `path` picks the form. Fails at once if it cannot be written.
  explicit Destination(const std::string& path, std::string weightsPath = {});
  Destination(const Destination&) = delete;
  Destination& operator=(const Destination&) = delete;
  ~Destination();

  /// Whether `path` asks for a `.pt2`, which cannot hold inline constants.
  static bool isArchive(const std::string& path);

  const std::string& folder() const;
  std::vector<std::string> paths() const;
  /// Throws a usage error if saving could leave the package's own files half replaced.
  void checkAgainst(const Package& package) const;
  /// Copies large tensors to a `.pt2` output for as long as `hasTime` returns true, to use time
  /// that would be spent waiting, as for LibTorch to load. What a pass then changes is written
  /// again, so the output is the same either way. The package's layout must not change afterwards.
  void copyAhead(const Package& package, FunctionRef<bool()> hasTime);
  void write(const Package& package);
  void commit();

 private:
  void writeBesideWeights(const Package& package);

  std::unique_ptr<OutputFile> main_;
  std::unique_ptr<OutputFile> weights_;
  std::unique_ptr<ArchiveWriter> archive_;
  bool areWeightsImplied_ = false;
};

/// Writes and commits.
void save(const Package& package, const std::string& path);

}  // namespace pt2opt
