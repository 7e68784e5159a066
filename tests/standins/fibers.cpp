// Runs a launch for primitives.hpp. A block's threads take turns, in order, lap after lap.
#include <ucontext.h>

#include <cstdlib>
#include <cstring>
#include <map>

#include "primitives.hpp"

Index threadIdx, blockIdx;

namespace fibers {

alignas(1024) char dynamic_shared[256 << 10];
unsigned dynamic_bytes, cluster_size;
bool receiving;

namespace {

// A context only makes a fiber. Jumps then switch them, since those make no system call.
using Place = void* [5];

struct Thread {
  Place place;
  bool has_left;
  // It has no turn while this word is as it saw it.
  const unsigned* watched;
  unsigned seen, laps_left;
};

Thread threads[1024];
Place starts[1024], launcher;
unsigned size, running, waiting, barriers;
std::map<const void*, Caller> callers;

struct {
  Caller caller;
  const void* function;
  void** arguments;
} launch;

[[gnu::noipa, noreturn]] void jump(Place to) { __builtin_longjmp(to, 1); }

[[noreturn]] void pass_turn() {
  for (unsigned next = threadIdx.x + 1;; ++next) {
    if (next == size) {
      if (!running) jump(launcher);
      if (waiting == running) waiting = 0, ++barriers;
      next = 0;
    }
    Thread& thread = threads[next];
    if (thread.has_left) continue;
    if (!thread.watched || *thread.watched != thread.seen) threadIdx.x = next, jump(thread.place);
    if (!thread.laps_left--) std::abort();
  }
}

void start() {
  if (!__builtin_setjmp(starts[threadIdx.x])) jump(launcher);
  launch.caller(launch.function, launch.arguments);
  leave();
}

[[gnu::noipa]] void make_fiber(unsigned thread) {
  // With a power of two between them, the stacks would all want the same lines of the cache.
  constexpr std::size_t bytes = (128 << 10) + 5 * 64;
  static ucontext_t context;
  getcontext(&context);
  alignas(64) static char stacks[1024][bytes];
  context.uc_stack = {stacks[threadIdx.x = thread], 0, bytes};
  makecontext(&context, start, 0);
  if (!__builtin_setjmp(launcher)) setcontext(&context);
}

[[gnu::noipa]] void run_block(unsigned block) {
  for (unsigned i = 0; i < size; ++i)
    threads[i] = {}, std::memcpy(threads[i].place, starts[i], sizeof(Place));
  std::memset(dynamic_shared, -1, dynamic_bytes);
  blockIdx.x = block, threadIdx.x = 0, running = size;
  if (!__builtin_setjmp(launcher)) jump(threads[0].place);
}

}  // namespace

[[gnu::noipa]] void yield() {
  if (!__builtin_setjmp(threads[threadIdx.x].place)) pass_turn();
}

void await_change(const unsigned& word, unsigned laps) {
  Thread& thread = threads[threadIdx.x];
  thread.watched = &word, thread.seen = word, thread.laps_left = laps;
  yield();
  thread.watched = nullptr;
}

void leave() { threads[threadIdx.x].has_left = true, --running, pass_turn(); }

const void* enrol(const void* function, Caller caller) {
  return callers[function] = caller, function;
}

}  // namespace fibers

void __syncthreads() { ++fibers::waiting, fibers::await_change(fibers::barriers); }

extern "C" void emulate(const void* function, unsigned blocks, unsigned count, unsigned cluster,
                        unsigned shared_bytes, void** arguments) {
  using namespace fibers;
  launch = {callers.at(function), function, arguments};
  size = count, cluster_size = cluster, dynamic_bytes = shared_bytes;
  for (static unsigned made; made < size; ++made) make_fiber(made);
  // A kernel that asks for none has none in its source.
  char* const past = dynamic_shared + shared_bytes;
  const std::size_t spare = shared_bytes ? sizeof dynamic_shared - shared_bytes : 0;
  std::memset(past, -1, spare);
  for (unsigned block = 0; block < blocks; ++block) {
    run_block(block);
    if (cluster == 1 || (block + 1) % cluster) continue;
    receiving = true;
    for (unsigned peer = block + 1 - cluster; peer <= block; ++peer) run_block(peer);
    receiving = false, clear_mail();
  }
  if (spare && (*past != char(-1) || std::memcmp(past, past + 1, spare - 1))) std::abort();
}
