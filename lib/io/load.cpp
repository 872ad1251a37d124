#include <fmt/format.h>

#include "io/archive.h"
#include "io/encoding/foreign.h"
#include "io/encoding/safetensors.h"
#include "io/json_form.h"
#include "io/package.h"
#include "io/text_form.h"
#include "io/torch_save.h"
#include "ir/verifier.h"
#include "text/text.h"

namespace pt2opt {
namespace {

Error refuse(const Foreign& foreign) {
  return inputError(fmt::format("is {}, not an exported program", foreign.what), foreign.wayOut);
}

Package read(const std::shared_ptr<const File>& file, const LoadOptions& options) {
  const std::string start = startOf(*file);
  if (!startsLikeSafetensors(start) && startsLikeJson(start)) return readJsonForm(*file, options);
  if (!start.starts_with("PK")) {
    const Foreign foreign = identifyForeign(start);
    if (text::startsLikeText(start) || (namesText(file->path()) && !foreign.isKnown))
      return readTextForm(*file, options);
    throw refuse(foreign);
  }
  Entries entries = readZip({file, 0, file->size()});
  if (!isProgramArchive(entries)) throw refuse(identifyForeignZip(entries));
  if (!options.weights.empty() || !options.ties.empty()) {
    throw usageError("is an archive, which holds its own weights",
                     "--weights and --tie are for JSON programs and texts");
  }
  return readArchive(std::move(entries));
}

}  // namespace

Package load(const std::string& path, const LoadOptions& options) {
  return within(path, [&] {
    Package package = read(File::open(path), options);
    package.paths.insert(package.paths.begin(), path);
    for (Program& program : package.programs) {
      verify(program);
      for (auto& [fqn, stored] : program.state) {
        if (stored.form == Stored::Form::Subclass && stored.pickled) readSubclass(stored);
      }
    }
    return package;
  });
}

}  // namespace pt2opt
