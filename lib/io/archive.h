#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "io/encoding/zip.h"
#include "io/package.h"

namespace pt2opt {

/// Whether a zip has any of the layouts that `torch.export.save` and `exir.save` write.
bool isProgramArchive(const Entries& entries);
Package readArchive(Entries entries);

/// Writes a package in its layout. Payloads go first, the largest in front.
class ArchiveWriter {
 public:
  // PyTorch names the root after the file. A fixed name gives the same bytes wherever they go.
  ArchiveWriter(OutputFile& file, Package::Layout layout)
      : zip_(file, layout == Package::Layout::FlatZip ? "" : "archive/") {}

  /// Starts on the large weights that write() will begin with, for as long as `hasTime` returns
  /// true. write() keeps them up to the first that a pass has changed, and rewinds over the rest.
  void copyAhead(const Package& package, FunctionRef<bool()> hasTime);
  void write(const Package& package);

 private:
  struct Payload {
    std::string path;
    /// Null for a tensor without values.
    StoragePtr content;

    friend bool operator==(const Payload&, const Payload&) = default;
  };

  /// The payloads to write, each once, and for each FQN the name of its payload.
  struct Payloads {
    std::vector<Payload> inOrder;
    std::map<std::string_view, std::string> names;
  };

  /// For each prefix of payload names, the next free number. All programs of an archive share them.
  using Counts = std::map<std::string_view, int>;

  static Payloads payloadsOf(const Package& package, const Program& program, bool inStateDict,
                             Counts& counts);
  void add(const Payload& payload);
  void writeProgram(const Package& package, const Program& program);
  void writeRawState(const Package& package, const Program& program, bool inStateDict);

  ZipWriter zip_;
  Counts counts_;
  std::vector<Payload> copiedAhead_;
};

/// Where the parts of one program lie in an archive.
struct ProgramPaths {
  /// The paths for either the state_dict or the constants. Older layouts have one `pickled` file,
  /// and today's has a `folder` of payloads with a `config` that describes them.
  struct Tensors {
    std::string pickled;
    std::string folder;
    std::string config;
  };

  static ProgramPaths in(Package::Layout layout, const std::string& name);
  const Tensors& tensors(bool inStateDict) const { return inStateDict ? weights : constants; }

  std::string json;
  std::string sampleInputs;
  Tensors weights;
  Tensors constants;
};

inline ProgramPaths ProgramPaths::in(Package::Layout layout, const std::string& name) {
  if (layout == Package::Layout::FlatZip) {
    return {"serialized_exported_program.json",
            "serialized_example_inputs.pt",
            {"serialized_state_dict.pt"},
            {"serialized_constants.pt"}};
  }
  const auto tensors = [&](const std::string& kind) -> Tensors {
    const std::string folder = "data/" + kind + "/";
    return {folder + name + ".pt", folder, folder + name + "_" + kind + "_config.json"};
  };
  return {"models/" + name + ".json", "data/sample_inputs/" + name + ".pt", tensors("weights"),
          tensors("constants")};
}

/// What the name of a constant's payload starts with, which is how PyTorch tells its form.
inline std::string_view payloadPrefix(Stored::Form form) {
  return form == Stored::Form::ScriptObject   ? "custom_obj_"
         : form == Stored::Form::PythonObject ? "opaque_obj_"
                                              : "tensor_";
}

}  // namespace pt2opt
