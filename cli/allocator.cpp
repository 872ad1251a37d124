#include "cli/allocator.h"

#include <malloc.h>

void pt2opt::cli::keepFreedTensorMemory() {
  // 32 MiB is the highest threshold for mmap that glibc accepts.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 512 << 20);
}

// A graph is a million small blocks, and starting LibTorch is another. mimalloc hands them out
// faster than the C library, and keeps nodes apart from their stack traces, so walks stay in cache.

#ifdef PT2OPT_MIMALLOC

#include <mimalloc-new-delete.h>
#include <sys/resource.h>

namespace {

/// By default mimalloc holds on to freed memory for a second, which is longer than most runs.
[[gnu::constructor]] void returnMemoryPromptly() {
  constexpr long kMilliseconds = 10;
  mi_option_set(mi_option_purge_delay, kMilliseconds);
}

/// By default mimalloc reserves 1 GiB of addresses, which under `ulimit -v` LibTorch may then lack.
void reserveLittleIfLimited() {
  constexpr long kKibibytes = 32L << 10;
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
    mi_option_set(mi_option_arena_reserve, kKibibytes);
}

/// A constructor would be too late: those of the shared libraries run first, and allocate.
[[gnu::used, gnu::section(".preinit_array")]] constexpr auto kFirstOfAll = &reserveLittleIfLimited;

}  // namespace

#endif
