// Stands in for libtorch_python.so, which only a Python process can load.
//
// PyTorch's build helpers link every extension against that library, whether the extension calls it
// or not. Many extensions also define an empty module, only so that `import` can load them. pt2opt
// imports nothing, so the functions that would make that module have to exist, but are never
// called.

#include <cstdlib>

extern "C" void PyModule_Create2() { std::abort(); }
extern "C" void PyModuleDef_Init() { std::abort(); }
