// y[n, m] = x[n, k] * transpose(W), from about ten tokens up.
//
// W and x come through the ring of ring.cuh. A warp multiplies strips of 16 of a job's rows, and
// keeps the sums in registers. In each unit of a strip by 8 tokens, lane 4g + t has:
//
//              token 2t   token 2t + 1
//   row g        sum 0       sum 1        The decoder says which rows of W those two are:
//   row g + 8    sum 2       sum 3        neighbours in y, or a gate and its up row.
//
// Where a cluster splits k, the units are dealt out among its blocks. Each is sent every block's
// sums for its units, and adds them in the blocks' order, so equal inputs give equal bits. Blocks
// that are no cluster each write a y of their own, one after another, for finish.cuh to add up.
//
// P has the problem's sizes, formats and epilogue. If it is `ragged`, n is only the most tokens of
// a call. The rest are choices:
//   rows       of W in a job. Any multiple of 8 will do, so that the SMs can be filled evenly.
//   width      tokens in a job. Jobs that share rows are neighbours, and share them through L2.
//   tiles      strips that a warp has
//   blocks_k   blocks that split k
//   teams      of warps that split k within a block. With few rows, they hide each other's waits.
//   depth      values of k in a stage
//   stages     in the ring
//   residents  the blocks that an SM must have registers for
//   narrowing  a job with few tokens runs products that are narrower by this, or by twice this
//
// The Decoder knows how the weights lie, and the Multiplier which instructions multiply them:
//   sums        a lane's four for each unit of the first `width` tokens, strip after strip
//   multiply    adds a stage's products to them, and calls `free` once a stage has been read.
//               After `depth` values of k, the stage has only zeros.
//   frees_late  whether that is the stage before, since products are still running on this one
//   finish      ends all products, after which the sums may be read
//   by_warps    whether each warp multiplies alone, with nothing that needs Hopper
template <class P, template <class> class Decoder, template <class, class, int> class Multiplier>
struct Pipeline {
  using Weights = Decoder<P>;
  using Out = typename P::Out;
  using Stored = typename Out::Stored;
  using Activation = typename P::Activation;
  using X = typename P::Tokens::Stored;

  static constexpr bool gated = Activation::gated;
  static constexpr bool by_warps = Multiplier<P, Weights, P::width>::by_warps;
  static constexpr int strips = (P::rows + 15) / 16, used_warps = strips / P::tiles;
  static constexpr int team_warps = by_warps ? used_warps : (strips + 3) / 4 * 4;
  static constexpr int multipliers = 32 * team_warps * P::teams;
  static constexpr int cluster = by_warps ? 1 : P::blocks_k;
  static constexpr int units = P::width / 8, share = (units + cluster - 1) / cluster;

  struct Mail {
    Inbox inbox;
    Quad received[cluster][cluster > 1 ? share * used_warps * 32 : 1];
  };
  using Stages = Ring<P, Weights, multipliers, Mail, by_warps>;
  using Turn = typename Stages::Turn;

  // Decoded weights need registers, which the copiers can spare.
  static constexpr int registers = 65536 / P::residents / (multipliers + 2 * copiers) / 8 * 8;
  static constexpr int copier_registers = registers > 128 ? 72 : registers > 96 ? 56 : 32;
  static constexpr int multiplier_registers =
      registers + (registers - copier_registers) * 2 * copiers / multipliers / 8 * 8;
  static constexpr bool short_of_registers =
      !by_warps && P::Weights::grouped && P::width / 2 + 56 > registers;

  static_assert(P::rows % 8 == 0 && strips % P::tiles == 0, "each warp has as many strips");
  static_assert(multipliers >= 64 && multipliers <= 512, "two to sixteen warps multiply");
  static_assert(P::width % 8 == 0 && P::width <= 256, "a product takes tokens in eights");
  static_assert(P::narrowing % 8 == 0 && 2 * P::narrowing < P::width, "and at least eight");
  static_assert(cluster <= 8, "a larger cluster is not portable");
  static_assert(Stages::parts == 1 || !(Stages::stays || P::narrowing),
                "sums are handed on only for one whole job");
  static_assert(!Stages::stays || Job<P>::blocks_n == 1, "only the last jobs may have no tokens");
  static_assert(!(gated && P::accumulate), "nothing of y's shape can be added before a gate");
  static_assert(sizeof(Stages) <= P::shared_bytes, "the launch must ask for all of it");
  static_assert(by_warps || sizeof(Stages::stages) - sizeof(Stages::Stage::x) + Weights::overrun <=
                                P::shared_bytes,
                "the last stage's products must stay inside shared memory");

  // The i-th of the units that a block finishes for a warp. It may lie past the last.
  static __device__ int unit_of(int rank, int warp, int i) {
    return i * cluster + (rank + used_warps * cluster - warp) % cluster;
  }

  static __device__ int team_of(int warp) { return P::teams > 1 ? warp / team_warps : 0; }

  template <int depth, class Products>
  static __device__ void take_stage(Stages& ring, Turn& turn, Turn& before, Products& products,
                                    Weights* decoders, int first_k, int step, int warp) {
    auto& stage = ring.await(turn);
    const auto free = [&] {
      if (!Products::frees_late || step > 0) ring.free(Products::frees_late ? before : turn);
    };
    products.template multiply<depth>(decoders, stage.w, stage.x, ring.scales_of(turn),
                                      first_k + step * P::depth, warp, free);
    before = turn, turn.advance(P::teams);
  }

  template <class Products>
  static __device__ void drain(Stages& ring, Turn& turn, const Job<P>& job, Products& products,
                               Weights* decoders, int warp) {
    const int first_k = Stages::first_k(job.rank, team_of(warp_index()));
    // Where k ends well inside the last stage, the zeros after it are not decoded.
    constexpr int last_depth = P::k - (Stages::steps - 1) * P::depth;
    constexpr bool ends_early =
        P::Weights::grouped && Stages::parts == 1 && 32 * (P::depth - last_depth) > P::k;
    Turn before;
#pragma unroll 1
    for (int step = 0; step < Stages::steps - ends_early; ++step) {
      take_stage<P::depth>(ring, turn, before, products, decoders, first_k, step, warp);
    }
    if constexpr (ends_early) {
      take_stage<last_depth>(ring, turn, before, products, decoders, 0, Stages::steps - 1, warp);
    }
    products.finish(ring.scales[0], warp);
    if (Products::frees_late && Stages::stays) ring.free(before);
  }

  // The first team takes in the others' sums, in their order. They go where the stages were.
  template <int count>
  static __device__ void join_teams(Stages& ring, float (&sums)[count], int team) {
    constexpr int quads = count / 4;
    using Handed = Quad[P::teams - 1][quads][32 * team_warps];
    static_assert(sizeof(Handed) <= sizeof(ring.stages), "the ring has room for them");
    Handed& handed = *reinterpret_cast<Handed*>(ring.stages);
    const int thread = threadIdx.x % (32 * team_warps);
    meet_first<multipliers>();
#pragma unroll
    for (int i = 0; i < quads; ++i) {
      const float* four = sums + 4 * i;
      if (team > 0) handed[team - 1][i][thread] = {four[0], four[1], four[2], four[3]};
    }
    meet_first<multipliers>();
    if (team > 0) return;
#pragma unroll
    for (int i = 0; i < (P::teams - 1) * quads; ++i) {
      const Quad other = handed[i / quads][i % quads][thread];
#pragma unroll
      for (int sum = 0; sum < 4; ++sum) sums[i % quads * 4 + sum] += other.value[sum];
    }
  }

  // Deals a warp's units out over the cluster, and waits for this block's.
  static __device__ void exchange(Mail& mail, int rank, const float* sums, int warp) {
#pragma unroll
    for (int unit = 0; unit < units; ++unit) {
      const float* four = sums + 4 * unit;
      Quad* slot = &mail.received[rank][unit / cluster * used_warps * 32 + threadIdx.x];
      mail.inbox.send((unit + warp) % cluster, slot, {four[0], four[1], four[2], four[3]});
    }
    mail.inbox.await_bytes();
  }

  static __device__ int bytes_received(int rank) {
    int count = 0;
#pragma unroll
    for (int warp = 0; warp < used_warps; ++warp) {
      count += share - (unit_of(rank, warp, share - 1) >= units);
    }
    return count * cluster * 32 * sizeof(Quad);
  }

  // A thread's four outputs in each unit of a strip, or two where a gate's rows pair up.
  struct Outputs {
    using Format = typename P::Weights;
    static constexpr bool in_pairs =
        Weights::neighbours && sizeof(Stored) == 2 && P::m % 2 == 0 && P::ldc % 2 == 0;

    Job<P> job;
    int strip, output[2];
    float shifts[P::accumulate ? share : 1][4] = {};  // what is added to each product
    float row_scales[2];

    __device__ void start(const Job<P>& own_job, int own_strip) {
      job = own_job, strip = own_strip;
      const int row = 16 * strip + threadIdx.x % 32 / 4;
      output[0] = Weights::output_of(row), output[1] = output[0] + Weights::output_of(8);
    }

    __device__ bool has_unit(int i) const {
      return units % cluster == 0 || unit_of(job.rank, strip, i) < units;
    }
    __device__ int token(int i, int sum) const {
      return unit_of(job.rank, strip, i) * 8 + threadIdx.x % 4 * 2 + sum % 2;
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
        if constexpr (Format::has_row_scale) {
          const auto groups = job.groups + i64(has_row(sum) ? row : 0) * Format::pitch_of(P::k);
          if (j < 4 && j % 2 == 0) row_scales[j / 2] = Format::row_scale(groups, P::k);
        }
      }
    }

    __device__ void store(Stored* y, int i, const Quad& sums, float alpha) const {
      const auto value = [&](int sum) {
        const float factor = Format::has_row_scale ? alpha * row_scales[sum / 2] : alpha;
        const float product = factor * sums.value[sum];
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
  static __device__ void store(Mail& mail, const Outputs& mine, const float* sums, Stored* y,
                               float alpha) {
    if constexpr (cluster > 1) exchange(mail, mine.job.rank, sums, mine.strip);
    if constexpr (cluster < P::blocks_k) y += mine.job.rank * P::n * P::ldc;
#pragma unroll
    for (int i = 0; i < (cluster > 1 ? share : count / 4); ++i) {
      Quad total{sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]};
      if constexpr (cluster > 1) {
        if (!mine.has_unit(i)) break;
        total = {};
#pragma unroll
        for (int rank = 0; rank < cluster; ++rank) {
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
  static __device__ void finish_job(Stages& ring, Turn& turn, const Job<P>& job, int warp,
                                    const Outputs* mine, Weights* decoders, Stored* y,
                                    float alpha) {
    if constexpr (width > P::width - 2 * P::narrowing) {
      if (job.tokens <= width - P::narrowing) {
        return finish_job<width - P::narrowing>(ring, turn, job, warp, mine, decoders, y, alpha);
      }
    }
    Multiplier<P, Weights, width> products;
    drain(ring, turn, job, products, decoders, warp);
    const int team = team_of(warp_index());
    if constexpr (P::teams > 1) join_teams(ring, products.sums, team);
    if (team > 0 || warp >= used_warps) return;
#pragma unroll
    for (int tile = 0; tile < P::tiles; ++tile) {
      store<width / 2>(ring.rest, mine[tile], products.sums + tile * width / 2, y, alpha);
    }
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
    if constexpr (cluster > 1) ring.rest.inbox.open();
    const int warp = warp_index();

    if (warp >= multipliers / 32) {
      if constexpr (short_of_registers) give_up_registers<copier_registers>();
      return ring.fill(warp, first, job_at, x, x_scales, sources);
    }
    if constexpr (short_of_registers) take_registers<multiplier_registers>();

    const int team = team_of(warp), own_warp = warp - team * team_warps;
    Turn turn{team};
    Stages::each_job(first, job_at, [&](const Job<P>& job) {
      Weights decoders[P::tiles];
      if constexpr (P::Weights::grouped) {
        const int first_k = Stages::first_k(job.rank, team);
#pragma unroll
        for (int tile = 0; tile < P::tiles; ++tile) {
          const int strip = own_warp * P::tiles + tile;
          decoders[tile].start(job.groups, job.first_output, job.outputs, first_k, strip);
        }
      }
      if (turn.is_first(team)) {
        ring.open();
        if constexpr (cluster > 1) ring.rest.inbox.expect(bytes_received(job.rank));
        if constexpr (P::overlap) await_previous_kernel();
      }
      Outputs mine[P::tiles];
#pragma unroll
      for (int tile = 0; tile < P::tiles; ++tile) {
        mine[tile].start(job, own_warp * P::tiles + tile);
        if (warp < used_warps) mine[tile].fetch(addend, beta);
      }
      finish_job(ring, turn, job, own_warp, mine, decoders, y, alpha);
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
