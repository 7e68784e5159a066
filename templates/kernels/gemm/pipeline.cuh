#pragma once

#include "dense_weights.cuh"
#include "epilogues.cuh"

// How far apart a y wants the tokens in shared memory, or 0 if it is written directly.
template <class Y>
constexpr int tile_pitch = Y::tile_pitch;
template <class T>
constexpr int tile_pitch<T*> = 0;

// y[n, m] = x[n, k] * transpose(W) for up to a few hundred tokens.
//
// A block owns `rows` rows of W, up to `width` tokens and one part of k. Its warps have three jobs:
//
//   2 warps copy W --+    +- a ring of stages in shared memory -+    4 warps for each 64 rows
//                    +--> | [W | x]  [W | x]  ...  [W | x]      | --> multiply, keeping sums
//   2 warps copy x --+    +-- full: all copies have landed -----+    in registers
//                             empty: every warp has read it
//
// Weights are the 64-row operand of a product. In each unit of 16 rows by 8 tokens, lane 4g + t
// has:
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
//   rows      of W in a block. Any multiple of 8 will do, so that the SMs can be filled evenly.
//   width     tokens in a block. Blocks that share rows are neighbours, and share them through L2.
//   blocks_k  blocks of a cluster that split k
//   depth     values of k in a stage
//   stages    in the ring
//   slabs     of 64 rows that four warps take in turn, which lets a wide block have 256 rows
//   residents the blocks that an SM must have registers for
//
// The Decoder knows how the weights lie, and the Multiplier which instructions multiply them.
// y is a pointer, or else it takes a block's outputs from shared memory, as Fp8Outputs does.
template <class P, template <class> class Decoder, template <class, class> class Multiplier>
struct Pipeline {
  using Weights = Decoder<P>;
  using Out = typename P::Out;
  using Stored = typename Out::Stored;
  using Activation = typename P::Activation;
  using Scales = typename Weights::Scales;
  using Products = Multiplier<P, Weights>;
  using W = typename P::Weights::Stored;
  using X = typename P::Tokens::Stored;
  using Groups = typename P::Weights::Groups;

  // Scales that hold for all of k come once, with the first stage.
  static constexpr bool scaled = P::Weights::scaled, by_block = scales_by_block<P>;
  static constexpr bool gated = Activation::gated;
  static constexpr int outputs = P::m / (1 + gated), block_outputs = P::rows / (1 + gated);
  static constexpr int multipliers = (P::rows + 63) / 64 / P::slabs * 128;
  static constexpr int used_warps = (P::rows + 15) / 16 / P::slabs;
  static constexpr int blocks_n = (P::n + P::width - 1) / P::width;
  static constexpr int steps = (P::k + P::depth * P::blocks_k - 1) / (P::depth * P::blocks_k);
  static constexpr int units = P::width / 8, share = (units + P::blocks_k - 1) / P::blocks_k;
  static constexpr bool m_is_whole = P::m % P::rows == 0;
  static constexpr bool n_is_whole = !P::ragged && P::n % P::width == 0;
  static constexpr bool k_is_whole = steps * P::depth * P::blocks_k == P::k;

  // Decoded weights and further slabs need registers, which the copiers can spare.
  static constexpr int registers = 65536 / P::residents / (multipliers + 2 * copiers) / 8 * 8;
  static constexpr int copier_registers =
      P::residents > 1 ? 32 : P::slabs > 1 ? 40 : registers > 96 ? 56 : 32;
  static constexpr int multiplier_registers =
      registers + (registers - copier_registers) * 2 * copiers / multipliers / 8 * 8;
  static constexpr bool short_of_registers =
      (P::Weights::grouped && P::width / 2 + 56 > registers) ||
      (P::slabs > 1 && (P::slabs + 1) * P::width / 2 + 40 > registers);

  struct Stage {
    typename Weights::Stage w;
    Lines<P::width> x[P::depth / (8 * P::Tokens::in_pack)];
  };

  struct Shared {
    Stage stages[P::stages];
    Barrier full[P::stages], empty[P::stages];
    Inbox inbox;
    Scales scales[by_block ? P::stages : 1];
    Quad received[P::blocks_k][P::blocks_k > 1 ? share * used_warps * 32 : 1];
  };

  static_assert(P::rows % 8 == 0 && P::rows <= 256, "a block has up to four warpgroups");
  static_assert(P::slabs == 1 || (P::rows % (64 * P::slabs) == 0 && P::blocks_k == 1),
                "slabs are whole, and are not exchanged");
  static_assert(P::width % 8 == 0 && P::width <= 256, "a product takes tokens in eights");
  static_assert(P::depth % 64 == 0 && 512 % P::depth == 0, "the copiers take whole rows");
  static_assert(P::lda % P::Weights::in_pack == 0 && P::ldb % P::Tokens::in_pack == 0,
                "a copy is aligned to 16 bytes");
  static_assert(P::k % P::Weights::in_pack == 0, "a copy is all inside a row or all outside");
  static_assert(P::stages >= 2 || steps == 1, "a stage is freed only once the next is full");
  static_assert(P::blocks_k <= 8, "a larger cluster is not portable");
  static_assert(!(gated && P::accumulate), "nothing of y's shape can be added before a gate");
  static_assert(sizeof(Shared) <= P::shared_bytes, "the launch must ask for all of it");
  static_assert(sizeof(Shared::stages) - sizeof(Stage::x) + Weights::overrun <= P::shared_bytes,
                "the last stage's products must stay inside shared memory");

  // What a block owns.
  struct Part {
    int rank, first_output, first_token, outputs, tokens;

    __device__ Part(u32 block, int count) {
      const int tile = block / P::blocks_k;
      rank = block % P::blocks_k;
      first_output = tile / blocks_n * block_outputs;
      outputs = m_is_whole ? block_outputs : min(block_outputs, Pipeline::outputs - first_output);
      // Blocks that share weights must keep pace, or the second would no longer find them in L2.
      const int each = (count + blocks_n - 1) / blocks_n;
      first_token = tile % blocks_n * each, tokens = min(each, count - first_token);
    }

    // The i-th of the units that this block finishes for a warp. It may lie past the last.
    __device__ int unit(int warp, int i) const {
      return i * P::blocks_k + (rank + used_warps * P::blocks_k - warp) % P::blocks_k;
    }
  };

  // A place in the ring, and the phase of its barriers on this lap.
  struct Turn {
    int stage = 0, phase = 0;

    __device__ void advance() {
      if (++stage == P::stages) stage = 0, phase ^= 1;
    }
  };

  // `copy` takes a stage, its first k, and how many are left. With `early`, the first copies start
  // before the barriers are known to be open.
  template <bool early, class Copy, class CopyScales>
  static __device__ void fill_ring(Shared& shared, const Part& part, Copy copy,
                                   CopyScales copy_scales) {
    Turn turn;
#pragma unroll 1
    for (int step = 0; step < steps; ++step, turn.advance()) {
      if (step >= P::stages) shared.empty[turn.stage].await(turn.phase ^ 1);
      const int k = (part.rank * steps + step) * P::depth;
      copy(shared.stages[turn.stage], k, k_is_whole ? P::depth : P::k - k);
      if (by_block || (scaled && step == 0)) copy_scales(shared.scales[by_block * turn.stage], k);
      if (early && step == 0) meet();
      shared.full[turn.stage].arrive_after_copies();
    }
    await_copies();
  }

  static __device__ void copy_weights(Shared& shared, const Part& part, const W* w,
                                      const typename Groups::Scale* scales) {
    const int copier = threadIdx.x % copiers;
    const auto copy = [&](Stage& stage, int k, int ks) {
      Weights::copy(stage.w, w, part.first_output, part.outputs, k, ks, copier);
    };
    fill_ring<true>(shared, part, copy, [&](Scales& to, int k) {
      if constexpr (scaled) to.copy_w(scales, part.first_output, part.outputs, k, copier);
    });
  }

  static __device__ void copy_tokens(Shared& shared, const Part& part, const X* x,
                                     const float* scales, const int* sources) {
    // A thread copies from every `each`-th token.
    constexpr int across = P::depth / P::Tokens::in_pack, each = copiers / across;
    const int copier = threadIdx.x % copiers;
    u32 starts[(P::width + each - 1) / each];
#pragma unroll
    for (int first = 0; first < P::width * P::Tokens::gathered; first += each) {
      starts[first / each] = sources[min(first + copier / across, part.tokens - 1)] * u32(P::ldb);
    }
    int rows[(P::width + copiers - 1) / copiers];  // of the tokens whose scales it copies
#pragma unroll
    for (int first = 0; first < P::width * P::Tokens::gathered; first += copiers) {
      rows[first / copiers] = sources[min(first + copier, part.tokens - 1)];
    }
    const auto row = [&](int first) {
      return P::Tokens::gathered ? rows[first / copiers] : part.first_token + first + copier;
    };
    const auto own = [](int token) { return P::Tokens::gathered ? 0 : token * P::ldb; };
    const auto further = [&](int first) {
      return P::Tokens::gathered ? starts[first / each] : own(first);
    };
    meet();
    if constexpr (P::overlap) await_previous_kernel();
    const auto copy = [&](Stage& stage, int k, int ks) {
      copy_along_k<false>(stage.x, x + part.first_token * P::ldb + k,
                          n_is_whole ? P::width : part.tokens, ks, copier, own, further,
                          [](int token) { return token; });
    };
    fill_ring<false>(shared, part, copy, [&](Scales& to, int k) {
      if constexpr (P::Tokens::scaled) to.copy_x(scales, row, part.tokens, k, copier);
    });
  }

  static __device__ void drain_ring(Shared& shared, Products& products, Weights& decoder,
                                    int first_k, int warp) {
    constexpr bool late = Products::frees_late;
    Turn turn, before;
#pragma unroll 1
    for (int step = 0; step < steps; ++step, before = turn, turn.advance()) {
      Stage& stage = shared.stages[turn.stage];
      const auto free = [&] {
        if ((!late || step > 0) && threadIdx.x % 32 == 0)
          shared.empty[(late ? before : turn).stage].arrive();
      };
      shared.full[turn.stage].await(turn.phase);
      products.multiply(decoder, stage.w, stage.x, shared.scales[by_block * turn.stage],
                        first_k + step * P::depth, warp, free);
    }
    products.finish(shared.scales[0], warp);
  }

  // Deals a warp's units out over the cluster, and waits for this block's.
  static __device__ void exchange(Shared& shared, const Part& part, const float (&sums)[4 * units],
                                  int warp) {
#pragma unroll
    for (int unit = 0; unit < units; ++unit) {
      const float* four = sums + 4 * unit;
      Quad* slot = &shared.received[part.rank][unit / P::blocks_k * used_warps * 32 + threadIdx.x];
      shared.inbox.send((unit + warp) % P::blocks_k, slot, {four[0], four[1], four[2], four[3]});
    }
    shared.inbox.await_bytes();
  }

  static __device__ int bytes_received(const Part& part) {
    int count = 0;
#pragma unroll
    for (int warp = 0; warp < used_warps; ++warp) {
      count += share - (part.unit(warp, share - 1) >= units);
    }
    return count * P::blocks_k * 32 * sizeof(Quad);
  }

  // A thread's four outputs in each unit, or its two where the rows are a gate and its up row.
  struct Outputs {
    const Part& part;
    int warp, output[2];
    float shifts[P::accumulate ? share : 1][4] = {};  // what is added to each product

    __device__ Outputs(const Part& block, int own_warp) : part(block) { stand_for(own_warp); }

    // In a further slab, a warp has the rows of one that is further on.
    __device__ void stand_for(int other_warp) {
      warp = other_warp;
      const int row = 16 * warp + threadIdx.x % 32 / 4;
      output[0] = Weights::output_of(row), output[1] = output[0] + Weights::output_of(8);
    }

    __device__ int token(int i, int sum) const {
      return part.unit(warp, i) * 8 + threadIdx.x % 4 * 2 + sum % 2;
    }
    __device__ bool has_row(int sum) const {
      return (m_is_whole && P::rows % 16 == 0) || output[sum / 2] < part.outputs;
    }
    __device__ bool exists(int i, int sum) const {
      const bool in_block = units % P::blocks_k == 0 || part.unit(warp, i) < units;
      return in_block && has_row(sum) && (n_is_whole || token(i, sum) < part.tokens);
    }
    template <int pitch = 0>
    __device__ i64 index(int i, int sum) const {
      if constexpr (pitch > 0) return token(i, sum) * pitch + output[sum / 2];
      return (part.first_token + token(i, sum)) * P::ldc + part.first_output + output[sum / 2];
    }

    __device__ void fetch(const Stored* addend, const Stored* bias, float beta) {
#pragma unroll
      for (int j = 0; j < 4 * (P::accumulate ? share : 1); ++j) {
        const int i = j / 4, sum = j % 4;
        const int row = part.first_output + output[sum / 2] + gated * (sum / 2) * outputs;
        const float old = P::accumulate && exists(i, sum) ? Out::widen(addend[index(i, sum)]) : 0;
        shifts[i][sum] = P::bias && has_row(sum) ? Out::widen(bias[row]) : 0;
        if (P::accumulate) shifts[i][sum] += beta * old;
      }
    }

    template <int pitch>
    __device__ void store(Stored* y, int i, const Quad& sums, float alpha) const {
      struct alignas(2 * sizeof(Stored)) Two {
        Stored low, high;
      };
      const auto value = [&](int sum) {
        const float product = alpha * sums.value[sum];
        return P::accumulate || P::bias ? product + shifts[P::accumulate ? i : 0][sum] : product;
      };
#pragma unroll
      for (int sum = 0; sum < 2; ++sum) {
        if constexpr (gated) {
          const Stored both = Out::narrow(Activation::of(value(sum), value(sum + 2)));
          // A tile has room for every output, which saves a branch.
          if (pitch > 0 || exists(i, sum)) y[index<pitch>(i, sum)] = both;
        } else {
          const Two two{Out::narrow(Activation::of(value(sum))),
                        Out::narrow(Activation::of(value(sum + 2)))};
          if constexpr (Weights::neighbours && P::m % 2 == 0 && P::ldc % 2 == 0) {
            if (exists(i, sum)) *reinterpret_cast<Two*>(y + index<pitch>(i, sum)) = two;
          } else {
            if (exists(i, sum)) y[index<pitch>(i, sum)] = two.low;
            if (exists(i, sum + 2)) y[index<pitch>(i, sum + 2)] = two.high;
          }
        }
      }
    }
  };

  template <int pitch>
  static __device__ void store_slab(Shared& shared, const Outputs& mine,
                                    const float (&sums)[4 * units], Stored* y, float alpha) {
    if constexpr (P::blocks_k > 1) exchange(shared, mine.part, sums, mine.warp);
#pragma unroll
    for (int i = 0; i < share; ++i) {
      Quad total{sums[4 * i], sums[4 * i + 1], sums[4 * i + 2], sums[4 * i + 3]};
      if constexpr (P::blocks_k > 1) {
        if (units % P::blocks_k != 0 && mine.part.unit(mine.warp, i) >= units) break;
        total = {};
#pragma unroll
        for (int rank = 0; rank < P::blocks_k; ++rank) {
          const Quad other = shared.received[rank][i * used_warps * 32 + threadIdx.x];
#pragma unroll
          for (int sum = 0; sum < 4; ++sum) total.value[sum] += other.value[sum];
        }
      }
      mine.template store<pitch>(y, i, total, alpha);
    }
  }

  template <class Y>
  static __device__ void run(const W* w, const X* x, Y y, float alpha, float beta,
                             const Stored* addend, const Stored* bias, int tokens,
                             const typename Groups::Scale* w_scales = nullptr,
                             const float* x_scales = nullptr, const u8* zero_points = nullptr,
                             u32 block = blockIdx.x, const int* sources = nullptr) {
    extern __shared__ __align__(1024) char dynamic[];
    Shared& shared = *reinterpret_cast<Shared*>(dynamic);
    const Part part(block, P::ragged ? tokens : P::n);
    if (P::ragged && part.tokens <= 0) return;
    if constexpr (P::blocks_k > 1) shared.inbox.open();
    const int warp = warp_index();

    if (warp >= multipliers / 32) {
      if constexpr (short_of_registers) give_up_registers<copier_registers>();
      // The weights wait for nothing. x has warps of its own, so it never queues behind them.
      if (warp >= (multipliers + copiers) / 32) return copy_weights(shared, part, w, w_scales);
      return copy_tokens(shared, part, x, x_scales, sources);
    }
    if constexpr (short_of_registers) take_registers<multiplier_registers>();

    const int first_k = part.rank * steps * P::depth;
    Weights decoder;
    if constexpr (P::Weights::grouped) {
      decoder.start({w_scales, zero_points}, part.first_output, part.outputs, first_k, warp);
    }

    // Lanes that each opened a barrier would take turns, and start the block up to 1 us later.
    if (threadIdx.x == 32) {
#pragma unroll
      for (int stage = 0; stage < P::stages; ++stage) {
        shared.full[stage].open(2 * copiers), shared.empty[stage].open(multipliers / 32);
      }
    }
    meet();
    if constexpr (P::blocks_k > 1) shared.inbox.expect(bytes_received(part));
    if constexpr (P::overlap) await_previous_kernel();

    Outputs mine(part, warp);
    if (warp < used_warps) mine.fetch(addend, bias, beta);
    Products products;
    drain_ring(shared, products, decoder, first_k, warp);
    if (warp >= used_warps) return;

    constexpr int pitch = tile_pitch<Y>;
    const auto store = [&](Stored* to) {
#pragma unroll
      for (int slab = 0; slab < P::slabs; ++slab) {
        if (slab > 0) mine.stand_for(warp + slab * used_warps), mine.fetch(addend, bias, beta);
        store_slab<pitch>(shared, mine, products.sums[slab], to, alpha);
      }
    };
    if constexpr (pitch == 0) {
      store(y);
    } else {
      static_assert(sizeof(Stored) * pitch * P::width <= sizeof(Shared::stages) && P::blocks_k == 1,
                    "the tile takes the ring's place");
      Stored* tile = reinterpret_cast<Stored*>(shared.stages);
      meet_first<multipliers>(), store(tile), meet_first<multipliers>();
      y.from(part.first_token)
          .template take<multipliers>(tile, part.first_output, part.outputs, part.tokens);
    }
  }
};
