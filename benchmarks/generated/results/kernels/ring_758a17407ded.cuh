// Brings W and x to the warps that multiply them, through a ring of stages in shared memory.
//
//   2 warps copy W --+    +-------------- the ring ------------+
//                    +--> | [W | x]  [W | x]  ...  [W | x]      | --> the block's first warps
//   2 warps copy x --+    +-- full: all copies have landed -----+
//                             empty: every reader is done with it
//
// A job is `rows` rows of W, up to `width` tokens and one of `blocks_k` parts of k. A launch has
// P::jobs of them and P::blocks blocks. If the blocks are fewer, each stays for several jobs, and
// the ring fills for the next while the last one's outputs are stored.
//
// The readers may be several `teams`, each with an equal part of a job's k. They take the stages in
// turn.

template <class P>
struct Job {
  using Groups = typename P::Weights::Groups;
  static constexpr int halves = 1 + P::Activation::gated;
  static constexpr int all_outputs = P::m / halves, most_outputs = P::rows / halves;
  static constexpr int blocks_n = (P::n + P::width - 1) / P::width;

  const typename P::Weights::Stored* w;
  Groups groups;
  const typename P::Out::Stored* bias;
  int rank, first_output, outputs, first_token, tokens;

  // Takes the index-th part of a product on `count` tokens, from token `first` on. A ragged
  // kernel's launch has blocks for only as many columns of jobs as its tokens fill.
  __device__ Job& place(u32 index, int count, int first = 0) {
    const int columns = P::ragged && blocks_n > 1 ? (count + P::width - 1) / P::width : blocks_n;
    const int tile = index / P::blocks_k;
    rank = index % P::blocks_k, first_output = tile / columns * most_outputs;
    outputs = P::m % P::rows ? min(most_outputs, all_outputs - first_output) : most_outputs;
    // Jobs that share weights must keep pace, or the second would no longer find them in L2.
    const int each = (count + columns - 1) / columns, skipped = tile % columns * each;
    first_token = first + skipped, tokens = min(each, count - skipped);
    return *this;
  }
};

// The Decoder says how the weights lie in a stage, and which scales come with them. So many threads
// are `readers`, and Rest is what else they keep in shared memory. Readers multiply `by_warps`, or
// else by Hopper's warpgroups, and only then are the blocks that split k a cluster.
template <class P, class Decoder, int readers, class Rest = char, bool by_warps = false>
struct Ring {
  using Scales = typename Decoder::Scales;
  using X = typename P::Tokens::Stored;

  static constexpr int parts = P::blocks_k * P::teams;  // of k, each of so many steps
  static constexpr int steps = (P::k + P::depth * parts - 1) / (P::depth * parts);
  static constexpr bool stays = P::blocks < P::jobs;
  static constexpr bool k_is_whole = steps * P::depth * parts == P::k;
  static constexpr bool n_is_whole = !P::ragged && P::n % P::width == 0;
  // Scales that hold for all of k come once, with the first stage.
  static constexpr bool scaled = P::Weights::scaled, each_stage = Decoder::scales_each_stage;
  // A lane that reads a stage or its scales itself must free it itself, or nothing would order its
  // reads before the next copies. Else one lane speaks for its warp.
  static constexpr bool lanes_read = by_warps || scaled || P::Weights::grouped;

  static_assert(P::depth % 64 == 0 && 512 % P::depth == 0, "the copiers take whole rows");
  static_assert(P::lda % P::Weights::in_pack == 0 && P::ldb % P::Tokens::in_pack == 0,
                "a copy is aligned to 16 bytes");
  static_assert(P::k % P::Weights::in_pack == 0, "a copy is all inside a row or all outside");
  static_assert(P::stages % P::teams == 0, "a team has the same stages on each lap");
  static_assert(P::stages >= 2 * P::teams || (steps == 1 && !stays),
                "a stage is freed only once the team's next is full");
  static_assert(!stays || !scaled || each_stage, "the next job would overwrite the scales");

  struct Stage {
    typename Decoder::Stage w;
    Lines<P::width> x[P::depth / (8 * P::Tokens::in_pack)];
  };

  Stage stages[P::stages];
  Barrier full[P::stages], empty[P::stages];
  Scales scales[each_stage ? P::stages : 1];
  Rest rest;

  struct Turn {
    int stage = 0, lap = 0;

    __device__ bool is_first(int team = 0) const { return stage == team && lap == 0; }
    __device__ void advance(int count = 1) {
      if ((stage += count) >= P::stages) stage -= P::stages, ++lap;
    }
  };

  static __device__ int first_k(int rank, int team = 0) {
    return (rank * P::teams + team) * steps * P::depth;
  }

  // Has `work` do this block's jobs, from its first. A job with no tokens is the end.
  template <class JobAt, class Work>
  static __device__ void each_job(Job<P> job, JobAt job_at, Work work) {
    for (u32 index = blockIdx.x; job.tokens > 0; job = job_at(index)) {
      work(job);
      if (!stays || (index += P::blocks) >= P::jobs) break;
    }
  }

  // The readers call this once, and the copiers meet them.
  __device__ void open() {
    // Lanes that each opened a barrier would take turns, and start the block up to 1 us later.
    if (threadIdx.x == 32) {
#pragma unroll
      for (int i = 0; i < P::stages; ++i) {
        full[i].open(2 * copiers), empty[i].open(readers / P::teams / (lanes_read ? 1 : 32));
      }
    }
    meet();
  }

  __device__ Stage& await(Turn turn) {
    full[turn.stage].await(turn.lap % 2);
    return stages[turn.stage];
  }
  __device__ Scales& scales_of(Turn turn) { return scales[each_stage * turn.stage]; }
  __device__ void free(Turn turn) {
    if (lanes_read || threadIdx.x % 32 == 0) empty[turn.stage].arrive();
  }

  // What the warps after the readers do. The weights wait for nothing. x has warps of its own, so
  // it never queues behind them.
  template <class JobAt>
  __device__ void fill(int warp, const Job<P>& first, JobAt job_at, const X* x,
                       const float* x_scales, const int* sources) {
    Turn turn;
    if (warp >= (readers + copiers) / 32) {
      each_job(first, job_at, [&](const Job<P>& job) { copy_weights(turn, job); });
    } else {
      each_job(first, job_at,
               [&](const Job<P>& job) { copy_tokens(turn, job, x, x_scales, sources); });
    }
    await_copies();
  }

 private:
  // `copy` takes a stage, its first k, and how many are left. With `early`, the first copies start
  // before the barriers are known to be open.
  template <bool early, class Copy, class CopyScales>
  __device__ void copy_job(Turn& turn, int rank, Copy copy, CopyScales copy_scales) {
#pragma unroll 1
    for (int step = 0; step < steps * P::teams; ++step, turn.advance()) {
      // Only the readers need the cluster's barrier. But racecheck holds them there until the
      // copiers have come too, which would be never if those were already waiting for a stage.
      if constexpr (P::blocks_k > 1 && !by_warps) {
        if (step == P::stages) await_cluster();
      }
      if (turn.lap > 0) empty[turn.stage].await((turn.lap - 1) % 2);
      const int k = first_k(rank, u32(step) % P::teams) + u32(step) / P::teams * P::depth;
      copy(stages[turn.stage], k, k_is_whole ? P::depth : P::k - k);
      if (each_stage || (scaled && step == 0)) copy_scales(scales_of(turn), k);
      if (early && turn.is_first()) meet();
      full[turn.stage].arrive_after_copies();
    }
  }

  __device__ void copy_weights(Turn& turn, const Job<P>& job) {
    const int copier = threadIdx.x % copiers;
    if constexpr (P::Weights::grouped) {
      Decoder::prefetch(job.groups, job.first_output, job.outputs, first_k(job.rank), first_k(1),
                        copier);
    }
    const auto copy = [&](Stage& stage, int k, int ks) {
      Decoder::copy(stage.w, job.w, job.first_output, job.outputs, k, ks, copier);
    };
    copy_job<true>(turn, job.rank, copy, [&](Scales& to, int k) {
      if constexpr (scaled) to.copy_w(job.groups.scales, job.first_output, job.outputs, k, copier);
    });
  }

  __device__ void copy_tokens(Turn& turn, const Job<P>& job, const X* x, const float* x_scales,
                              const int* sources) {
    // A thread copies from every 8th token, and the scales of every 64th.
    constexpr bool gathered = P::Tokens::gathered;
    constexpr int each = copiers / 8;
    const int copier = threadIdx.x % copiers;
    const auto row_of = [&](int token) {
      return gathered ? sources[job.first_token + min(token, job.tokens - 1)]
                      : job.first_token + token;
    };
    u32 starts[P::width / each], rows[(P::width + copiers - 1) / copiers];
#pragma unroll
    for (int i = 0; i < P::width / each * gathered; ++i) {
      starts[i] = row_of(i * each + copier / 8) * u32(P::ldb);
    }
#pragma unroll
    for (int i = 0; i * copiers < P::width; ++i) rows[i] = row_of(i * copiers + copier);
    const auto own = [](int token) { return gathered ? 0 : token * P::ldb; };
    const auto further = [&](int first) { return gathered ? starts[first / each] : own(first); };
    if (turn.is_first()) {
      meet();
      if constexpr (P::overlap) await_previous_kernel();
    }
    const auto copy = [&](Stage& stage, int k, int ks) {
      copy_along_k<false>(stage.x, x + (gathered ? 0 : job.first_token * P::ldb) + k, job.tokens,
                          ks, copier, own, further,
                          [](int token) { return n_is_whole ? 0 : token; });
    };
    copy_job<false>(turn, job.rank, copy, [&](Scales& to, int k) {
      const auto row = [&](int first) { return rows[first / copiers]; };
      if constexpr (P::Tokens::scaled) to.copy_x(x_scales, row, job.tokens, k, copier);
    });
  }
};
