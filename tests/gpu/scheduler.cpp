// Runs a kernel's threads as fibres, one block at a time.
//
// Each warp runs as far ahead as its barriers allow, and the order of warps and blocks alternates, so a missing
// barrier shows. A shuffle or barrier that would be undefined on a GPU is an error.

#include <setjmp.h>
#include <ucontext.h>

struct Dimensions {
  unsigned x, y;
};

Dimensions threadIdx, blockIdx, blockDim;

namespace {

struct Fibre {
  jmp_buf place;
  bool started;
  alignas(16) char stack[1 << 17];
} fibres[256];

struct Thread {
  bool done;
  unsigned barriers, shuffles;
  // What it offered in its last two shuffles. No thread gets further ahead of its partners than that.
  unsigned masks[2], words[2];
} threads[256];

jmp_buf scheduler;
unsigned current;
bool progress;
const char* error;
void (*kernel)(const void*);
const void* arguments;

void yield() {
  if (!_setjmp(fibres[current].place)) _longjmp(scheduler, 1);
}

void serve() {
  for (;; yield()) {
    kernel(arguments);
    threads[current].done = progress = true;
  }
}

void resume(unsigned thread) {
  Fibre& fibre = fibres[current = thread];
  threadIdx = {thread % blockDim.x, thread / blockDim.x};
  if (_setjmp(scheduler)) return;
  if (fibre.started) _longjmp(fibre.place, 1);
  // Only the first switch uses a context, since each of those costs a system call.
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = fibre.stack, context.uc_stack.ss_size = sizeof fibre.stack;
  makecontext(&context, serve, 0);
  fibre.started = true;
  setcontext(&context);
}

// Returns whether the warp got anywhere.
bool run_warp(unsigned warp) {
  for (bool any = false;; any = true) {
    progress = false;
    for (unsigned thread = 32 * warp; thread < 32 * warp + 32; thread++) {
      if (!threads[thread].done) resume(thread);
    }
    if (!progress) return any;
  }
}

}  // namespace

extern "C" void __syncthreads() {
  const unsigned count = ++threads[current].barriers;
  progress = true;
  for (unsigned other = 0; other < blockDim.x * blockDim.y; other++) {
    while (threads[other].barriers < count) yield();
  }
}

extern "C" unsigned shuffle(unsigned mask, unsigned word, int source) {
  Thread &own = threads[current], *warp = &threads[current / 32 * 32];
  const unsigned count = ++own.shuffles, slot = count % 2;
  own.masks[slot] = mask, own.words[slot] = word, progress = true;
  if (!(mask >> current % 32 & mask >> source & 1)) error = "a shuffle's mask leaves out one of its lanes";
  for (unsigned left = mask; left; left &= left - 1) {
    const Thread& other = warp[__builtin_ctz(left)];
    while (other.shuffles < count) yield();
    if (other.masks[slot] != mask) error = "the lanes of a shuffle disagree on its mask";
  }
  return warp[source].words[slot];
}

// `grid` is the blocks and the two sizes of each. Returns what went wrong, or null.
extern "C" const char* launch(void (*function)(const void*), const unsigned* grid, const void* given) {
  const unsigned count = grid[1] * grid[2], warps = count / 32;
  if (grid[0] == 0 || count == 0 || count % 32 || count > 256) return "a launch has a bad size";
  kernel = function, arguments = given, blockDim = {grid[1], grid[2]}, error = nullptr;
  static bool backwards;
  backwards = !backwards;
  for (unsigned block = 0; block < grid[0]; block++) {
    blockIdx.x = backwards ? grid[0] - 1 - block : block;
    for (unsigned thread = 0; thread < count; thread++) threads[thread] = {};
    for (bool any = true; any;) {
      any = false;
      for (unsigned warp = 0; warp < warps; warp++) any |= run_warp(block % 2 ? warps - 1 - warp : warp);
    }
    for (unsigned thread = 0; thread < count; thread++) {
      if (!threads[thread].done) fibres[thread].started = false, error = "a thread waits for one that never comes";
    }
    if (error) break;
  }
  return error;
}
