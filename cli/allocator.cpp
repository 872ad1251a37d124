// A graph is a million small blocks, and starting LibTorch is another. mimalloc hands them out
// faster than the C library, and keeps nodes apart from their stack traces, so walks stay in cache.

#ifdef PT2OPT_MIMALLOC

#include <mimalloc-new-delete.h>

namespace {

/// By default it holds on to freed memory for a second, which is longer than most runs.
[[gnu::constructor]] void returnMemoryPromptly() {
  constexpr long kMilliseconds = 10;
  mi_option_set(mi_option_purge_delay, kMilliseconds);
}

}  // namespace

#endif
