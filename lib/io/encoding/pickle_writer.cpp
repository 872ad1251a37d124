#include <bit>
#include <unordered_map>

#include "io/encoding/pickle.h"
#include "io/encoding/pickle_opcodes.h"
#include "support/limits.h"

namespace pt2opt {
namespace {

using Kind = Pickled::Kind;

class Pickler {
 public:
  explicit Pickler(FunctionRef<const Pickled&(const Pickled&)> identify) : identify_(identify) {}

  std::string run(const Pickled& root) {
    emit(Opcode::Proto, uint8_t{2});
    write(root, 0);
    emit(Opcode::Stop);
    return std::move(bytes_);
  }

 private:
  template <class... Operands>
  void emit(Opcode opcode, const Operands&... operands) {
    bytes_ += static_cast<char>(opcode);
    (bytes_.append(bytesOf(operands)), ...);
  }

  void write(const Pickled& object, int depth) {
    if (depth > limits::kNesting) throw inputError("a pickled object nests too deeply");
    if (const auto found = memo_.find(&object); found != memo_.end()) {
      emit(Opcode::LongBinGet, found->second);
      return;
    }
    create(object, depth);
    if (object.kind < Kind::String) return;
    emit(Opcode::LongBinPut,
         memo_.emplace(&object, static_cast<uint32_t>(memo_.size())).first->second);
    if (!object.appended.empty()) writeMarked(object.appended, Opcode::Appends, depth);
    if (!object.assigned.empty()) writeMarked(object.assigned, Opcode::SetItems, depth);
    if (object.state == nullptr) return;
    write(*object.state, depth + 1);
    emit(Opcode::Build);
  }

  void writeMarked(const std::vector<Pickled*>& items, Opcode closing, int depth) {
    emit(Opcode::Mark);
    for (const Pickled* item : items) write(*item, depth + 1);
    emit(closing);
  }

  void create(const Pickled& object, int depth) {
    using enum Opcode;
    switch (object.kind) {
      case Kind::None: return emit(None);
      case Kind::Bool: return emit(object.integer != 0 ? NewTrue : NewFalse);
      case Kind::Integer:
        if (const auto small = static_cast<int32_t>(object.integer); small == object.integer)
          return emit(BinInt, small);
        return emit(Long1, uint8_t{sizeof object.integer}, object.integer);
      case Kind::Real:
        return emit(BinFloat, __builtin_bswap64(std::bit_cast<uint64_t>(object.real)));
      case Kind::BigInteger:
        emit(Long1, static_cast<uint8_t>(object.text.size()));
        bytes_ += object.text;
        return;
      case Kind::String:
        emit(BinUnicode, static_cast<uint32_t>(object.text.size()));
        bytes_ += object.text;
        return;
      case Kind::Global: {
        const size_t space = object.text.find(' ');
        emit(Global);
        bytes_ += object.text.substr(0, space) + "\n" + object.text.substr(space + 1) + "\n";
        return;
      }
      case Kind::Tuple: return writeMarked(object.parts, Tuple, depth);
      case Kind::List: return emit(EmptyList);
      case Kind::Dict: return emit(EmptyDict);
      case Kind::Call:
      case Kind::NewObject:
        for (const Pickled* part : object.parts) write(*part, depth + 1);
        return emit(object.kind == Kind::Call ? Reduce : NewObj);
      case Kind::Persistent: write(identify_(object), depth + 1); return emit(BinPersId);
    }
  }

  FunctionRef<const Pickled&(const Pickled&)> identify_;
  std::string bytes_;
  std::unordered_map<const Pickled*, uint32_t> memo_;
};

}  // namespace

std::string writePickle(const Pickled& root, FunctionRef<const Pickled&(const Pickled&)> identify) {
  return Pickler(identify).run(root);
}

}  // namespace pt2opt
