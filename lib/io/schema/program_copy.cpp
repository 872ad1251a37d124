#include "io/schema/program_json.h"

namespace pt2opt {

Program copyOf(const Program& program) {
  std::vector<std::pair<std::string, std::string>> inlineConstants;
  for (const Value* input : program.inputsOfKind(InputKind::Inline))
    inlineConstants.emplace_back(input->name, input->spec->fqn);
  JsonWriter json;
  json.object([&] { writeProgramMembers(json, program); });
  JsonDocument document(json.finish());
  Program copy = readProgramJson(document, inlineConstants);
  copy.name = program.name;
  copy.state = program.state;
  copy.sampleInputs = program.sampleInputs;
  copy.passthrough = program.passthrough;
  return copy;
}

}  // namespace pt2opt
