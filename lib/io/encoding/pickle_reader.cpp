#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "io/encoding/pickle.h"
#include "io/encoding/pickle_opcodes.h"
#include "support/encoding.h"
#include "support/limits.h"

namespace pt2opt {
namespace {

using Kind = Pickled::Kind;

constexpr std::string_view kSet = "__builtin__ set";

Error malformed(std::string_view cause) {
  return inputError(fmt::format("the pickle is malformed: {}", cause));
}

Error tooManyObjects() {
  return inputError(
      fmt::format("the pickle has more objects than the limit of {}", limits::kPickleObjects));
}

class Unpickler {
 public:
  Unpickler(std::string_view bytes, PickleHeap& heap, FunctionRef<void(Pickled&)> resolve)
      : rest_(bytes), heap_(heap), resolve_(resolve) {}

  Pickled& run() {
    for (auto opcode = take<Opcode>(); opcode != Opcode::Stop; opcode = take<Opcode>()) {
      step(opcode);
      if (stack_.size() + marks_.size() + memo_.size() > limits::kPickleObjects)
        throw tooManyObjects();
    }
    return *pop();
  }

 private:
  std::string_view take(size_t count) {
    if (count > rest_.size()) throw malformed("it ends early");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <class Number>
  Number take() {
    return loadNumber<Number>(take(sizeof(Number)).data());
  }

  std::string takeLine() {
    std::string line(take(rest_.find('\n')));
    take(1);
    return line;
  }

  Pickled* takeLong(size_t size) {
    const std::string_view bytes = take(size);
    if (bytes.size() > sizeof(int64_t))
      return heap_.make({.kind = Kind::BigInteger, .text = std::string(bytes)});
    std::string extended(bytes);
    extended.resize(sizeof(int64_t), !bytes.empty() && (bytes.back() & 0x80) != 0 ? '\xFF' : '\0');
    return heap_.integer(loadNumber<int64_t>(extended.data()));
  }

  // Later protocols have opcodes for bytes and sets. These are read as the calls that protocol 2
  // has in their place, since that is the one which pt2opt writes.

  Pickled* takeBytes(size_t size) {
    return heap_.call("_codecs encode",
                      {heap_.string(fromLatin1(take(size))), heap_.string("latin1")});
  }

  Pickled* setOf(std::string_view type, std::vector<Pickled*> items) {
    return heap_.call(type, {heap_.make({.kind = Kind::List, .appended = std::move(items)})});
  }

  void addToSet(const std::vector<Pickled*>& items) {
    const std::vector<Pickled*>* arguments = top().callOf(kSet);
    if (arguments == nullptr || arguments->size() != 1)
      throw malformed("it adds to what is no set");
    std::ranges::copy(items, std::back_inserter(arguments->front()->appended));
  }

  void push(Pickled* object) { stack_.push_back(object); }

  Pickled& top() {
    if (stack_.empty()) throw malformed("its stack runs empty");
    return *stack_.back();
  }

  std::vector<Pickled*> pop(size_t count) {
    if (count > stack_.size()) throw malformed("its stack runs empty");
    std::vector<Pickled*> popped(stack_.end() - static_cast<ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return popped;
  }

  Pickled* pop() { return pop(1).front(); }

  std::vector<Pickled*> popToMark() {
    if (marks_.empty()) throw malformed("a mark is missing");
    const size_t mark = marks_.back();
    marks_.pop_back();
    return pop(stack_.size() - mark);
  }

  void extendTop(std::vector<Pickled*> Pickled::* member, const std::vector<Pickled*>& items) {
    if (member == &Pickled::assigned && items.size() % 2 != 0)
      throw malformed("a key has no value");
    std::vector<Pickled*>& extended = top().*member;
    extended.insert(extended.end(), items.begin(), items.end());
  }

  Pickled* recall(size_t slot) const {
    const auto found = memo_.find(slot);
    if (found == memo_.end()) throw malformed("it refers to an object that it never stored");
    return found->second;
  }

  void step(Opcode opcode) {
    using enum Opcode;
    switch (opcode) {
      case Proto: take(1); return;
      case Frame: take(sizeof(uint64_t)); return;
      case Mark: marks_.push_back(stack_.size()); return;
      case None: return push(heap_.make({}));
      case NewTrue:
      case NewFalse: return push(heap_.boolean(opcode == NewTrue));
      case BinInt: return push(heap_.integer(take<int32_t>()));
      case BinInt1: return push(heap_.integer(take<uint8_t>()));
      case BinInt2: return push(heap_.integer(take<uint16_t>()));
      case Long1: return push(takeLong(take<uint8_t>()));
      case Long4: return push(takeLong(take<uint32_t>()));
      case ShortBinBytes: return push(takeBytes(take<uint8_t>()));
      case BinBytes: return push(takeBytes(take<uint32_t>()));
      case ByteArray8:
        return push(heap_.call("__builtin__ bytearray", {takeBytes(take<uint64_t>())}));
      case EmptySet: return push(setOf(kSet, {}));
      case AddItems: return addToSet(popToMark());
      case FrozenSet: return push(setOf("__builtin__ frozenset", popToMark()));
      case NewObjEx: return push(heap_.call("copyreg __newobj_ex__", pop(3)));
      case Pop: pop(); return;
      case PopMark: popToMark(); return;
      case BinFloat:
        return push(
            heap_.make({.kind = Kind::Real,
                        .real = std::bit_cast<double>(__builtin_bswap64(take<uint64_t>()))}));
      case BinUnicode: return push(heap_.string(take(take<uint32_t>())));
      case ShortBinUnicode: return push(heap_.string(take(take<uint8_t>())));
      case EmptyTuple: return push(heap_.tuple({}));
      case Tuple1: return push(heap_.tuple(pop(1)));
      case Tuple2: return push(heap_.tuple(pop(2)));
      case Tuple3: return push(heap_.tuple(pop(3)));
      case Tuple: return push(heap_.tuple(popToMark()));
      case EmptyList: return push(heap_.make({.kind = Kind::List}));
      case EmptyDict: return push(heap_.make({.kind = Kind::Dict}));
      case Append: return extendTop(&Pickled::appended, pop(1));
      case Appends: return extendTop(&Pickled::appended, popToMark());
      case SetItem: return extendTop(&Pickled::assigned, pop(2));
      case SetItems: return extendTop(&Pickled::assigned, popToMark());
      case Reduce: return push(heap_.make({.kind = Kind::Call, .parts = pop(2)}));
      case NewObj: return push(heap_.make({.kind = Kind::NewObject, .parts = pop(2)}));
      case BinPut: memo_[take<uint8_t>()] = &top(); return;
      case LongBinPut: memo_[take<uint32_t>()] = &top(); return;
      case Memoize: memo_[memo_.size()] = &top(); return;
      case BinGet: return push(recall(take<uint8_t>()));
      case LongBinGet: return push(recall(take<uint32_t>()));
      case Build: {
        Pickled* state = pop();
        top().state = state;
        return;
      }
      case Global: {
        const std::string module = takeLine();
        return push(heap_.global(module + " " + takeLine()));
      }
      case StackGlobal: {
        constexpr size_t kLongestName = 1024;
        const std::vector<Pickled*> names = pop(2);
        if (names[0]->text.size() + names[1]->text.size() > kLongestName)
          throw malformed("a name is too long");
        return push(heap_.global(names[0]->text + " " + names[1]->text));
      }
      case BinPersId:
        push(heap_.make({.kind = Kind::Persistent, .parts = pop(1)}));
        return resolve_(top());
      default:
        throw inputError(
            fmt::format("the pickle has opcode {:#04x}, which torch.save does not write",
                        static_cast<int>(opcode)));
    }
  }

  std::string_view rest_;
  PickleHeap& heap_;
  FunctionRef<void(Pickled&)> resolve_;
  std::vector<Pickled*> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<size_t, Pickled*> memo_;
};

}  // namespace

const std::vector<Pickled*>* Pickled::callOf(std::string_view global) const {
  return kind == Kind::Call && parts[0]->is(global) && parts[1]->kind == Kind::Tuple
             ? &parts[1]->parts
             : nullptr;
}

Pickled* PickleHeap::make(Pickled object) {
  if (objects_.size() == limits::kPickleObjects) throw tooManyObjects();
  return &objects_.emplace_back(std::move(object));
}

Pickled& readPickle(std::string_view bytes, PickleHeap& heap, FunctionRef<void(Pickled&)> resolve) {
  return Unpickler(bytes, heap, resolve).run();
}

}  // namespace pt2opt
