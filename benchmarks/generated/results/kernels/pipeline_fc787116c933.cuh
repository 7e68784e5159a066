// y[n, m] = x[n, k] * transpose(W) for up to a few hundred tokens.
//
// W and x come through the ring of ring.cuh. Four warps multiply each 64 rows of a job, and keep
// the sums in registers. In each unit of 16 rows by 8 tokens, lane 4g + t has:
//
//              token 2t   token 2t + 1
//   row g        sum 0       sum 1        The decoder says which rows of W those two are:
//   row g + 8    sum 2       sum 3        neighbours in y, or a gate and its up row.
//
// Where a cluster splits k, the units are dealt out among its blocks. Each is sent every block's
// sums for its units, and adds them in the blocks' order, so equal inputs give equal bits.
//
// P has the problem's sizes, formats and epilogue. If it is `ragged`, n is only the most tokens of
// a call. The rest are choices:
//   rows       of W in a job. Any multiple of 8 will do, so that the SMs can be filled evenly.
//   width      tokens in a job. Jobs that share rows are neighbours, and share them through L2.
//   blocks_k   blocks of a cluster that split k
//   teams      of warps that split k within a block. With few rows, they hide each other's waits.
//   depth      values of k in a stage
//   stages     in the ring
//   residents  the blocks that an SM must have registers for
//   narrowing  a job with few tokens runs products that are narrower by this, or by twice this
//
// The Decoder knows how the weights lie, and the Multiplier which instructions multiply them.
template <class P, template <class> class Decoder, template <class, class, int> class Multiplier>
struct Pipeline {
  using Weights = Decoder<P>;
  using Out = typename P::Out;
  using Stored = typename Out::Stored;
  using Activation = typename P::Activation;
  using X = typename P::Tokens::Stored;

  static constexpr bool gated = Activation::gated;
  static constexpr int team_warps = (P::rows + 63) / 64 * 4, used_warps = (P::rows + 15) / 16;
  static constexpr int multipliers = 32 * team_warps * P::teams;
  static constexpr int units = P::width / 8, share = (units + P::blocks_k - 1) / P::blocks_k;

  struct Mail {
    Inbox inbox;
    Quad received[P::blocks_k][P::blocks_k > 1 ? share * used_warps * 32 : 1];
  };
  using Stages = Ring<P, Weights, multipliers, Mail>;
  using Turn = typename Stages::Turn;

  // Decoded weights need registers, which the copiers can spare.
  static constexpr int registers = 65536 / P::residents / (multipliers + 2 * copiers) / 8 * 8;
  static constexpr int copier_registers = registers > 128 ? 72 : registers > 96 ? 56 : 32;
  static constexpr int multiplier_registers =
      registers + (registers - copier_registers) * 2 * copiers / multipliers / 8 * 8;
  static constexpr bool short_of_registers = P::Weights::grouped && P::width / 2 + 56 > registers;

  static_assert(P::rows % 8 == 0 && multipliers <= 512, "a block has up to four warpgroups");
  static_assert(P::width % 8 == 0 && P::width <= 256, "a product takes tokens in eights");
  static_assert(P::narrowing % 8 == 0 && 2 * P::narrowing < P::width, "and at least eight");
  static_assert(P::blocks_k <= 8, "a larger cluster is not portable");
  static_assert(Stages::parts == 1 || !(Stages::stays || P::narrowing),
                "sums are handed on only for one whole job");
  static_assert(!(gated && P::accumulate), "nothing of y's shape can be added before a gate");
  static_assert(sizeof(Stages) <= P::shared_bytes, "the launch must ask for all of it");
  static_assert(sizeof(Stages::stages) - sizeof(Stages::Stage::x) + Weights::overrun <=
                    P::shared_bytes,
                "the last stage's products must stay inside shared memory");

  // The i-th of the units that a block finishes for a warp. It may lie past the last.
  static __device__ int unit_of(int rank, int warp, int i) {
    return i * P::blocks_k + (rank + used_warps * P::blocks_k - warp) % P::blocks_k;
  }

  static __device__ int team_of(int warp) { return P::teams > 1 ? warp / team_warps : 0; }

  template <int depth, class Products>
  static __device__ void take_stage(Stages& ring, Turn& turn, Turn& before, Products& products,
                                    Weights& decoder, int first_k, int step, int warp) {
    auto& stage = ring.await(turn);
    const auto free = [&] {
      if (!Products::frees_late || step > 0) ring.free(Products::frees_late ? before : turn);
    };
    products.template multiply<depth>(decoder, stage.w, stage.x, ring.scales_of(turn),
                                      first_k + step * P::depth, warp, free);
    before = turn, turn.advance(P::teams);
  }

  template <class Products>
  static __device__ void drain(Stages& ring, Turn& turn, const Job<P>& job, Products& products,
                               Weights& decoder, int warp) {
    const int first_k = Stages::first_k(job.rank, team_of(warp_index()));
    // Where k ends well inside the last stage, the zeros after it are not decoded.
    constexpr int last_depth = P::k - (Stages::steps - 1) * P::depth;
    constexpr bool ends_early =
        P::Weights::grouped && Stages::parts == 1 && 32 * (P::depth - last_depth) > P::k;
    Turn before;
#pragma unroll 1
    for (int step = 0; step < Stages::steps - ends_early; ++step) {
      take_stage<P::depth>(ring, turn, before, products, decoder, first_k, step, warp);
    }
    if constexpr (ends_early) {
      take_stage<last_depth>(ring, turn, before, products, decoder, 0, Stages::steps - 1, warp);
    }
    products.finish(ring.scales[0], warp);
    if (Products::frees_late && Stages::stays) ring.free(before);
  }

  // The first team takes in the others' sums, in their order. They go where the stages were.
  static __device__ void join_teams(Stages& ring, float (&sums)[4 * units], int team) {
    using Handed = Quad[P::teams - 1][units][32 * team_warps];
    static_assert(sizeof(Handed) <= sizeof(ring.stages), "the ring has room for them");
    Handed& handed = *reinterpret_cast<Handed*>(ring.stages);
    const int thread = threadIdx.x % (32 * team_warps);
    meet_first<multipliers>();
#pragma unroll
    for (int i = 0; i < units; ++i) {
      const float* four = sums + 4 * i;
      if (team > 0) handed[team - 1][i][thread] = {four[0], four[1], four[2], four[3]};
    }
    meet_first<multipliers>();
    if (team > 0) return;
#pragma unroll
    for (int i = 0; i < (P::teams - 1) * units; ++i) {
      const Quad other = handed[i / units][i % units][thread];
#pragma unroll
      for (int sum = 0; sum < 4; ++sum) sums[i % units * 4 + sum] += other.value[sum];
    }
  }

  // Deals a warp's units out over the cluster, and waits for this block's.
  static __device__ void exchange(Mail& mail, int rank, const float (&sums)[4 * units], int warp) {
#pragma unroll
    for (int unit = 0; unit < units; ++unit) {
      const float* four = sums + 4 * unit;
      Quad* slot = &mail.received[rank][unit / P::blocks_k * used_warps * 32 + threadIdx.x];
      mail.inbox.send((unit + warp) % P::blocks_k, slot, {four[0], four[1], four[2], four[3]});
    }
    mail.inbox.await_bytes();
  }

  static __device__ int bytes_received(int rank) {
    int count = 0;
#pragma unroll
    for (int warp = 0; warp < used_warps; ++warp) {
      count += share - (unit_of(rank, warp, share - 1) >= units);
    }
    return count * P::blocks_k * 32 * sizeof(Quad);
  }

  // A thread's four outputs in each unit, or its two where the rows are a gate and its up row.
  struct Outputs {
    static constexpr bool in_pairs =
        Weights::neighbours && sizeof(Stored) == 2 && P::m % 2 == 0 && P::ldc % 2 == 0;

    const Job<P>& job;
    int warp, output[2];
    float shifts[P::accumulate ? share : 1][4] = {};  // what is added to each product

    __device__ Outputs(const Job<P>& own_job, int own_warp) : job(own_job), warp(own_warp) {
      const int row = 16 * warp + threadIdx.x % 32 / 4;
      output[0] = Weights::output_of(row), output[1] = output[0] + Weights::output_of(8);
    }

    __device__ bool has_unit(int i) const {
      return units % P::blocks_k == 0 || unit_of(job.rank, warp, i) < units;
    }
    __device__ int token(int i, int sum) const {
      return unit_of(job.rank, warp, i) * 8 + threadIdx.x % 4 * 2 + sum % 2;
    }
    __device__ bool has_row(int sum) const {
      return rows_are_whole<P> || output[sum / 2] < job.outputs;
    }
    __device__ bool exists(int i, int sum) const {
      return has_unit(i) && has_row(sum) && (Stages::n_is_whole || token(i, sum) < job.tokens);
    }
    __device__ i64 index(int i, int sum) const {
      return (job.first_token + token(i, sum)) * P::ldc + job.first_output + output[sum / 2];
    }

    __device__ void fetch(const Stored* addend, float beta) {
#pragma unroll
      for (int j = 0; j < 4 * (P::accumulate ? share : 1); ++j) {
        const int i = j / 4, sum = j % 4;
        const int row = job.first_output + output[sum / 2] + gated * (sum / 2) * (P::m / 2);
        const float old = P::accumulate && exists(i, sum) ? Out::widen(addend[index(i, sum)]) : 0;
        shifts[i][sum] = P::bias && has_row(sum) ? Out::widen(job.bias[row]) : 0;
        if (P::accumulate) shifts[i][sum] += beta * old;
      }
    }

    __device__ void store(Stored* y, int i, const Quad& sums, float alpha) const {
      const auto value = [&](int sum) {
        const float product = alpha * sums.value[sum];
        return P::accumulate || P::bias ? product + shifts[P::accumulate ? i : 0][sum] : product;
      };
#pragma unroll
      for (int sum = 0; sum < 2; ++sum) {
        if constexpr (gated) {
          const Stored both = Out::narrow(Activation::of(value(sum), value(sum + 2)));
          if (exists(i, sum)) y[index(i, sum)] = both;
        } else {
          const float low = Activation::of(value(sum)), high = Activation::of(value(sum + 2));
          if constexpr (in_pairs) {
            u32* to = reinterpret_cast<u32*>(y + index(i, sum));
            if (exists(i, sum)) *to = narrow_pair<Out>(low, high);
          } else {
            if (exists(i, sum)) y[index(i, sum)] = Out::narrow(low);
            if (exists(i, sum + 2)) y[index(i, sum + 2)] = Out::narrow(high);
          }
        }
      }
    }
  };

  template <int count>
  static __device__ void store(Mail& mail, const Outputs& mine, const float (&sums)[count],
                               Stored* y, float alpha) {
    if constexpr (P::blocks_k > 1) exchange(mail, mine.job.rank, sums, mine.warp);
#pragma unroll
    for (int i = 0; i < (P::blocks_k > 1 ? share : count / 4); ++i) {
      Quad total{sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]};
      if constexpr (P::blocks_k > 1) {
        if (!mine.has_unit(i)) break;
        total = {};
#pragma unroll
        for (int rank = 0; rank < P::blocks_k; ++rank) {
          const Quad other = mail.received[rank][i * used_warps * 32 + threadIdx.x];
#pragma unroll
          for (int sum = 0; sum < 4; ++sum) total.value[sum] += other.value[sum];
        }
      }
      mine.store(y, i, total, alpha);
    }
  }

  // Each width has sums and stores of its own. Were they shared, ptxas would run one product at a
  // time.
  template <int width = P::width>
  static __device__ void finish_job(Stages& ring, Turn& turn, const Outputs& mine, Weights& decoder,
                                    Stored* y, float alpha) {
    if constexpr (width > P::width - 2 * P::narrowing) {
      if (mine.job.tokens <= width - P::narrowing) {
        return finish_job<width - P::narrowing>(ring, turn, mine, decoder, y, alpha);
      }
    }
    Multiplier<P, Weights, width> products;
    drain(ring, turn, mine.job, products, decoder, mine.warp);
    const int team = team_of(warp_index());
    if constexpr (P::teams > 1) join_teams(ring, products.sums, team);
    if (team == 0 && mine.warp < used_warps) store(ring.rest, mine, products.sums, y, alpha);
  }

  // `job_at` gives a job from its index.
  template <class JobAt>
  static __device__ void run_jobs(JobAt job_at, const X* x, const float* x_scales,
                                  const int* sources, Stored* y, float alpha = 1, float beta = 0,
                                  const Stored* addend = nullptr) {
    extern __shared__ __align__(1024) char dynamic[];
    Stages& ring = *reinterpret_cast<Stages*>(dynamic);
    const Job<P> first = job_at(blockIdx.x);
    if (P::ragged && first.tokens <= 0) return;
    if constexpr (P::blocks_k > 1) ring.rest.inbox.open();
    const int warp = warp_index();

    if (warp >= multipliers / 32) {
      if constexpr (short_of_registers) give_up_registers<copier_registers>();
      return ring.fill(warp, first, job_at, x, x_scales, sources);
    }
    if constexpr (short_of_registers) take_registers<multiplier_registers>();

    const int team = team_of(warp), own_warp = warp - team * team_warps;
    Turn turn{team};
    Stages::each_job(first, job_at, [&](const Job<P>& job) {
      Weights decoder;
      if constexpr (P::Weights::grouped) {
        const int first_k = Stages::first_k(job.rank, team);
        decoder.start(job.groups, job.first_output, job.outputs, first_k, own_warp);
      }
      if (turn.is_first(team)) {
        ring.open();
        if constexpr (P::blocks_k > 1) ring.rest.inbox.expect(bytes_received(job.rank));
        if constexpr (P::overlap) await_previous_kernel();
      }
      Outputs mine(job, own_warp);
      if (warp < used_warps) mine.fetch(addend, beta);
      finish_job(ring, turn, mine, decoder, y, alpha);
    });
  }

  static __device__ void run(const typename P::Weights::Stored* w, const X* x, Stored* y,
                             float alpha, float beta, const Stored* addend, const Stored* bias,
                             int tokens,
                             const typename P::Weights::Groups::Scale* w_scales = nullptr,
                             const float* x_scales = nullptr, const u8* zero_points = nullptr) {
    const auto job_at = [&](u32 index) {
      return Job<P>{w, {w_scales, zero_points}, bias}.place(index, P::ragged ? tokens : P::n);
    };
    run_jobs(job_at, x, x_scales, nullptr, y, alpha, beta, addend);
  }
};
