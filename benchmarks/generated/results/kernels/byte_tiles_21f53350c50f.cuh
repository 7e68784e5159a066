// A job's rows of W, in one slab or in two. With a gate, the first slab has the gate rows and the
// second their up rows.
//
// Lane t of each four gets the sums of lines 8j + 2t and 8j + 2t + 1. The rows are dealt so that
// those are runs of neighbours in y, each of which is one store of 16 bytes.
template <class P>
struct SlabRows {
  static constexpr bool gated = P::Activation::gated, scales_each_stage = true;
  static constexpr int lines = P::rows, slabs = gated || P::rows > 128 ? 2 : 1;
  static constexpr int slab_rows = P::rows / slabs, run_length = P::rounds_y ? 16 : 8;

  static __device__ int output_of(u32 row) {
    const u32 line = gated ? row % slab_rows : row;
    return line / (4 * run_length) * (4 * run_length) + line % 8 / 2 * run_length +
           line / 8 * 2 % run_length + line % 2;
  }

  static __device__ u32 source_of(u32 row) {
    return output_of(row) + gated * (row / slab_rows) * (P::m / 2);
  }
};

template <class P>
struct Slabs : RowsInLines<P, SlabRows<P>> {
  using Rows = SlabRows<P>;
  static constexpr bool by_block = P::Weights::scale_depth > 0;

  // So many lines are sure to have one scale for a block of k.
  static constexpr int band = 128 % Rows::slab_rows ? 32 : Rows::slab_rows, bands = P::rows / band;

  struct Scales {
    float w[8], x[P::width];

    // A band past the last row repeats that one's.
    __device__ void copy_w(const float* from, int first_output, int, int k, u32 thread) {
      const u32 row = min(first_output + Rows::source_of(thread % bands * band), P::m - 1u);
      if (by_block) {
        const float* scale = from + P::Weights::scale_index(row, k, P::k);
        start_copy(w + thread % bands, scale, true, thread < bands);
      }
    }

    template <class Source>
    __device__ void copy_x(const float* from, Source source, int tokens, int k, u32 thread) {
#pragma unroll
      for (int first = 0; first < P::width; first += copiers) {
        start_copy(x + first + thread, from + P::Tokens::scale_index(source(first), k, P::k), true,
                   first + thread < tokens);
      }
    }
  };
};

// y = x * transpose(W) with both in bytes, where there are so many tokens that the products are the
// limit. A pipeline has W as wgmma's 64-row operand. Here x is, so that a thread has only two
// tokens, and one FMA for each sum takes in both scales:
//
//                   slab 0: up to 128 rows    slab 1
//   warpgroup 0   | 64 tokens             |            |    A warpgroup with no tokens in a job
//   warpgroup 1   | 64 tokens             |            |    leaves the tensor cores to the others.
//
// If it `rounds_y`, a job's 128 outputs are left in bytes for the next product, with one scale. The
// four lanes that share a token have all of those.
template <class P>
struct ByteTiles {
  using Weights = Slabs<P>;
  using Tokens = typename P::Tokens;
  using Out = typename P::Out;

  static constexpr bool gated = Weights::gated;
  static constexpr int slabs = Weights::slabs, run_length = Weights::run_length,
                       multipliers = 2 * P::width;
  using Stages = Ring<P, Weights, multipliers>;
  using Turn = typename Stages::Turn;
  static constexpr int count = Weights::slab_rows / 2;  // of a thread's sums in a slab
  using Sums = float[slabs][count];

  static constexpr bool short_of_registers = P::width == 128 && (slabs + 1) * count > 128;

  static_assert(P::width == 64 || P::width == 128, "a block has one warpgroup or two");
  static_assert(Weights::slab_rows % (4 * run_length) == 0 && count <= 64,
                "four lanes have whole runs");
  static_assert(P::depth == 128 && Stages::parts == 1, "a stage is one block of k");
  static_assert(!gated || !Weights::by_block || P::m / 2 % 128 == 0, "a band has one scale");
  static_assert(!P::rounds_y || Job<P>::most_outputs == 128, "a job's outputs have one scale");
  static_assert(Job<P>::all_outputs % run_length == 0 && P::ldc % run_length == 0,
                "a run is one store");
  static_assert(sizeof(Stages) <= P::shared_bytes, "the launch must ask for all of it");

  template <bool adds, int slice = 0>
  static __device__ void start_block(typename Tokens::Sum* product,
                                     const typename Stages::Stage& stage, int warp, int slab) {
    const Operand x = Operand(stage.x) + warp / 4 * 64 * 128 + 32 * slice;
    const Operand w = Operand(stage.w) + slab * Weights::slab_rows * 128 + 32 * slice;
    start_byte_product<Weights::slab_rows, adds>(product, x, w);
    if constexpr (slice < 3) start_block<true, slice + 1>(product, stage, warp, slab);
  }

  // Integer sums with one scale for all of k stay on the tensor cores, which then never pause.
  static __device__ void multiply_integers(Stages& ring, Turn& turn, Sums& sums, int warp) {
    int products[slabs][count] = {};
    Turn before;
#pragma unroll 1
    for (int step = 0; step < Stages::steps; ++step, before = turn, turn.advance()) {
      const auto& stage = ring.await(turn);
      see_copies(), open_products();
#pragma unroll
      for (int slab = 0; slab < slabs; ++slab) start_block<true>(products[slab], stage, warp, slab);
      close_products(), await_earlier_products();
      if (step > 0) ring.free(before);
    }
    const float* own = ring.scales_of(before).x + 16 * warp + threadIdx.x % 32 / 4;
    const float scales[2] = {own[0], own[8]};
#pragma unroll
    for (int slab = 0; slab < slabs; ++slab) {
      await_products<0>(products[slab]);
#pragma unroll
      for (int i = 0; i < count; ++i) sums[slab][i] = products[slab][i] * scales[i / 2 % 2];
    }
    ring.free(before);
  }

  static __device__ void multiply_by_blocks(Stages& ring, Turn& turn, Sums& sums, int warp) {
    const int token = 16 * warp + threadIdx.x % 32 / 4;
    typename Tokens::Sum product[count] = {};
#pragma unroll 1
    for (int step = 0; step < Stages::steps; ++step, turn.advance()) {
      const auto& stage = ring.await(turn);
      const auto& scales = ring.scales_of(turn);
      see_copies();
#pragma unroll
      for (int slab = 0; slab < slabs; ++slab) {
        open_products(), start_block<false>(product, stage, warp, slab), close_products();
        constexpr int bands = Weights::bands / slabs;
        float both[bands][2];
#pragma unroll
        for (int i = 0; i < 2 * bands; ++i) {
          const float of_w = Weights::by_block ? scales.w[slab * bands + i / 2] : 1;
          both[i / 2][i % 2] = of_w * scales.x[token + i % 2 * 8];
        }
        await_products<0>(product);
        if (slab == slabs - 1) ring.free(turn);
#pragma unroll
        for (int i = 0; i < count; ++i) {
          sums[slab][i] += product[i] * both[i / (count / bands)][i / 2 % 2];
        }
      }
    }
  }

  // Sum i of a slab is for a thread's token i / 2 % 2, and for its number i / 4 * 2 + i % 2.
  static __device__ float& sum_of(Sums& sums, int slab, int half, int number) {
    return sums[slab][number / 2 * 4 + half * 2 + number % 2];
  }
  static __device__ int line_of(int slab, int number) {
    return slab * Weights::slab_rows + number / 2 * 8 + threadIdx.x % 4 * 2 + number % 2;
  }

  // Takes in what goes by the row: a scale for all of k, and a bias.
  static __device__ void shift(Sums& sums, const Job<P>& job, float alpha) {
#pragma unroll
    for (int i = 0; i < count / 2 * slabs; ++i) {
      const int slab = i / (count / 2), number = i % (count / 2), line = line_of(slab, number);
      const bool exists = Weights::output_of(line) < job.outputs;
      const int row = job.first_output + (exists ? Weights::source_of(line) : 0);
      const float scale = Weights::by_block ? alpha : alpha * job.groups.scales[row];
      const float bias = P::bias ? Out::widen(job.bias[row]) : 0;
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        float& sum = sum_of(sums, slab, half, number);
        sum = P::bias ? sum * scale + bias : sum * scale;
      }
    }
  }

  // Eight of a thread's numbers for one of its tokens, from the `first` on.
  static __device__ Pack pack_of(Sums& sums, int slab, int half, int first) {
    const auto value = [&](int i) {
      const float sum = sum_of(sums, slab, half, first + i);
      if constexpr (gated) {
        return P::Activation::of(sum, sum_of(sums, 1, half, first + i));
      } else {
        return P::Activation::of(sum);
      }
    };
    Pack pack;
#pragma unroll
    for (int i = 0; i < 4; ++i) pack.pair[i] = narrow_pair<Out>(value(2 * i), value(2 * i + 1));
    return pack;
  }

  // `y` and the addend are those of the job's first output, for one of a thread's two tokens.
  static __device__ void store(Sums& sums, const Job<P>& job, int half, u16* y, const u16* addend,
                               float beta) {
    constexpr int packs = count / 16;  // in a slab
#pragma unroll
    for (int i = 0; i < (gated ? 1 : slabs) * packs; ++i) {
      const int slab = i / packs, first = i % packs * 8;
      const int output = Weights::output_of(line_of(slab, first));
      if (!rows_are_whole<P> && output >= job.outputs) continue;
      if constexpr (P::accumulate) {
        const Pack old = *reinterpret_cast<const Pack*>(addend + output);
#pragma unroll
        for (int j = 0; j < 8; ++j) {
          sum_of(sums, slab, half, first + j) += beta * Out::widen(old.pair[j / 2] >> j % 2 * 16);
        }
      }
      *reinterpret_cast<Pack*>(y + output) = pack_of(sums, slab, half, first);
    }
  }

  // Lanes whose token does not exist take part too.
  static __device__ void store_rounded(Sums& sums, const Job<P>& job, int half, bool exists, u8* y,
                                       float* scale) {
    Sixteen<Out> runs[2];
    float largest = least_largest;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      runs[i] = {{pack_of(sums, 0, half, 16 * i), pack_of(sums, 0, half, 16 * i + 8)}};
      if (Weights::output_of(line_of(0, 16 * i)) < job.outputs) largest = runs[i].largest(largest);
    }
    largest = largest_among<4>(largest);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int output = Weights::output_of(line_of(0, 16 * i));
      const Pack pack = runs[i].template rounded<Tokens>(largest);
      if (exists && output < job.outputs) *reinterpret_cast<Pack*>(y + output) = pack;
    }
    if (exists && threadIdx.x % 4 == 0) *scale = largest / Tokens::most;
  }

  template <class JobAt, class Y>
  static __device__ void run_jobs(JobAt job_at, const u8* x, const float* x_scales,
                                  const int* sources, Y* y, float* y_scales, float alpha = 1,
                                  float beta = 0, const u16* addend = nullptr) {
    extern __shared__ __align__(1024) char dynamic[];
    Stages& ring = *reinterpret_cast<Stages*>(dynamic);
    const Job<P> first = job_at(blockIdx.x);
    if (first.tokens <= 0) return;
    const int warp = warp_index();

    if (warp >= multipliers / 32) {
      if constexpr (short_of_registers) give_up_registers<40>();
      return ring.fill(warp, first, job_at, x, x_scales, sources);
    }
    if constexpr (short_of_registers) take_registers<232>();
    ring.open();
    if constexpr (P::overlap) await_previous_kernel();

    Turn turn;
    Stages::each_job(first, job_at, [&](const Job<P>& job) {
      if (warp / 4 * 64 >= job.tokens) {
        for (int step = 0; step < Stages::steps; ++step, turn.advance()) {
          ring.await(turn), ring.free(turn);
        }
        return;
      }
      Sums sums = {};
      if constexpr (Tokens::integers && !scales_by_block<P>) {
        multiply_integers(ring, turn, sums, warp);
      } else {
        multiply_by_blocks(ring, turn, sums, warp);
      }
      shift(sums, job, alpha);
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        const int own = 16 * warp + threadIdx.x % 32 / 4 + 8 * half;
        const i64 token = job.first_token + own, at = token * P::ldc + job.first_output;
        if constexpr (P::rounds_y) {
          float* scale = y_scales + token * ((P::ldc + 127) / 128) + job.first_output / 128;
          store_rounded(sums, job, half, own < job.tokens, y + at, scale);
        } else if (own < job.tokens) {
          store(sums, job, half, y + at, addend + P::accumulate * at, beta);
        }
      }
    });
  }

  static __device__ void run(const u8* w, const u8* x, u16* y, float alpha, float beta,
                             const u16* addend, const u16* bias, int tokens, const float* w_scales,
                             const float* x_scales) {
    const auto job_at = [&](u32 index) {
      Job<P> job = Job<P>{w, {w_scales}, bias}.place(index, P::ragged ? tokens : P::n);
      // Fewer tokens make fewer jobs, and blocks that stay stop at the first that has none.
      if (Stages::stays && job.first_output >= job.all_outputs) job.tokens = 0;
      return job;
    };
    run_jobs(job_at, x, x_scales, nullptr, y, nullptr, alpha, beta, addend);
  }
};
