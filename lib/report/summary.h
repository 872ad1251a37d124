#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "ir/program.h"

namespace pt2opt {

using Counts = std::map<std::string, int64_t>;

/// What a program is made of. It holds only counts, so it outlasts any change to the program.
struct Census {
  static Census of(const Program& program);

  Counts operators;
  Counts bytesByDType;
  /// By the module that owns the tensor; "" for the root.
  Counts bytesByModule;
};

/// What `inspect` says. It needs neither LibTorch nor the tensors' bytes.
struct Summary {
  struct TensorEntry {
    std::string fqn;
    const Stored* stored = nullptr;
    /// Null if the graph does not take it.
    const Value* input = nullptr;
    bool isUsed = false;
    /// The first tensor on the same storage, if that is another.
    std::string tiedTo;
  };

  explicit Summary(const Program& summarized);

  const Program& program;
  Census census;
  std::vector<TensorEntry> tensors;
  /// The calls that read or produce a complex tensor.
  std::vector<const Node*> complexNodes;

  /// These four describe the file, and are for the caller to fill in.
  std::string path;
  std::string layout;
  std::vector<std::string> programs;
  std::vector<std::string> otherFiles;
};

/// The size and the type of a stored tensor. For a subclass both go by the tensors inside it, since
/// its own dtype is only the one that it stands for.
int64_t bytesOfElements(const Stored& stored);
std::string typeOf(const Stored& stored);

/// "exported by PyTorch 2.14.1, dialect ATEN, schema 8.20, archive".
std::string originOf(const Summary& summary);
/// What `inspect` prints, cut to fit one screen.
std::string toText(const Summary& summary);

}  // namespace pt2opt
