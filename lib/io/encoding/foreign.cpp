#include "io/encoding/foreign.h"

#include <algorithm>

#include "io/encoding/safetensors.h"
#include "support/encoding.h"
#include "support/text.h"

namespace pt2opt {
namespace {

constexpr const char* kExportIt =
    "load the model in Python, then use torch.export.export and torch.export.save";

/// The start of a file as UTF-8, without leading white space.
std::string textAt(std::string_view start) {
  std::string text = decodeByMark(std::string(start));
  return text.erase(0, text.find_first_not_of(" \t\r\n"));
}

/// A flatbuffer starts with the 4-byte offset of its root, which is small enough to end in a zero
/// byte, and goes on with its identifier.
bool isFlatbuffer(std::string_view start, std::string_view identifier) {
  return start.size() >= 8 && start[3] == '\0' && start.substr(4).starts_with(identifier);
}

/// ASCII in a wider encoding has NULs between its letters, and perhaps a mark before them.
bool isTextWithNuls(std::string_view start) {
  constexpr size_t kEnough = 32;
  const auto fits = [](char byte) {
    return (byte >= ' ' && byte <= '~') || contains("\t\r\n\xFE\xFF", {&byte, 1});
  };
  std::string letters(start.substr(0, kEnough));
  const size_t nuls = std::erase(letters, '\0');
  return nuls > 0 && letters.size() >= kEnough / 4 && std::ranges::all_of(letters, fits);
}

}  // namespace

std::string startOf(const File& file) {
  constexpr uint64_t kEnough = 4096;
  return file.readText(0, std::min(kEnough, file.size()));
}

bool startsLikeJson(std::string_view start) { return textAt(start).starts_with('{'); }

Foreign identifyForeign(std::string_view start) {
  const std::string text = lowercase(textAt(start));
  if (start.empty()) return {"an empty file", "check the step that wrote it"};
  // A flatbuffer opens with an offset, whose first byte may well be a '<'.
  if (isFlatbuffer(start, "ET")) {
    return {"an ExecuTorch .pte",
            "run pt2opt earlier, on what torch.export.save or exir.save wrote"};
  }
  if (isFlatbuffer(start, "TFL3")) return {"a TensorFlow Lite model", kExportIt};
  if (text.starts_with("version https://git-lfs"))
    return {"a Git LFS pointer", "fetch the real file with `git lfs pull`"};
  if (text.starts_with('<'))
    return {"an HTML or XML page", "its download probably failed: check the address and the login"};
  if (startsLikeSafetensors(start)) {
    return {"a safetensors file",
            "pass the program's JSON as the input, and this file as --weights"};
  }
  if (start.starts_with("GGUF")) return {"a GGUF model", kExportIt};
  if (start.starts_with("\x1F\x8B")) return {"a gzip file", "unpack it first"};
  if (start.starts_with('\x80'))
    return {"a Python pickle or an old torch.save checkpoint", kExportIt};
  // A ModelProto opens with field 1, a one-byte ir_version, and goes on to a later field.
  if (start.size() > 2 && start[0] == '\x08' &&
      contains("\x12\x1A\x22\x28\x32\x3A\x42", start.substr(2, 1))) {
    return {"an ONNX model",
            "export the PyTorch model with torch.export, or use an ONNX tool such as onnxslim"};
  }
  if (isTextWithNuls(start)) return {kUnmarkedEncoding, "save it as UTF-8"};
  return {"of an unknown kind", "check that the path leads to the right file", false};
}

Foreign identifyForeignZip(const Entries& entries) {
  if (entries.contains("constants.pkl")) return {"a TorchScript archive", kExportIt};
  if (entries.contains("data.pkl")) return {"a torch.save checkpoint", kExportIt};
  for (const auto& [path, content] : entries) {
    if (lowercase(path).ends_with(".pt2"))
      return {"a zip archive around '" + path + "'", "unzip it first"};
  }
  return {"a zip archive of something else", "pass a file that torch.export.save wrote"};
}

}  // namespace pt2opt
