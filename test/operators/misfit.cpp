// What a library that was built for another PyTorch looks like: it needs a function that is gone.

namespace c10 {
void functionOfAnotherVersion();
}  // namespace c10

extern "C" void kernel() { c10::functionOfAnotherVersion(); }
