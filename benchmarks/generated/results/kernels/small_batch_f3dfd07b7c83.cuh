// y[n, m] = x[n, k] * transpose(W) for a few tokens, in little more time than it takes to read W.
//
// Each warp multiplies its own part, as warp_product.cuh says, and their sums meet in shared
// memory. Every sum has a fixed order, so equal inputs give equal bits.
//
//              <------------ one step of a block ------------>
//              |  warp 0 of k  |  warp 1 of k  |     ...      |   then the next step, and the
//   warp 0 of m: `tiles` tiles of 8 / fold rows                   next block of the cluster
//   warp 1 of m: ...
//
// P has the problem's sizes, formats and epilogue. If it is `ragged`, n is only the most tokens of
// a call. The rest are choices:
//   fold      how many of an MMA's 8 columns take parts of the same row of W. Folding trades tokens
//             for longer contiguous reads and for blocks of fewer rows, which fill more SMs.
//   tiles     MMA tiles a warp stacks along m. They share its loads of x.
//   warps_m   warps a block stacks along m
//   warps_k   warps of a block that split k
//   blocks_k  blocks of a cluster that split k
//   depth     steps of k that a warp has in flight
template <class P>
struct SmallBatch {
  using Warp = WarpProduct<P>;
  using Groups = typename P::Weights::Groups;
  using Out = typename P::Out;
  using Stored = typename Out::Stored;

  static constexpr bool gated = Warp::gated;
  static constexpr int threads = 32 * P::warps_m * P::warps_k, halves = Warp::halves;
  static constexpr int all_outputs = Warp::all_outputs, block_outputs = Warp::block_outputs;

  static_assert(threads <= 1024 && P::blocks_k <= 8, "the limits of a block and a cluster");
  static_assert(!(gated && P::accumulate), "nothing of y's shape can be added before a gate");

  // What is added to an output's product. The addend is y itself, or a residual that lies as y
  // does.
  static __device__ float shift_of(const Stored* addend, const Stored* bias, int token, int row,
                                   int half, float beta) {
    const float shift = P::bias ? Out::widen(bias[half * all_outputs + row]) : 0;
    return P::accumulate ? shift + beta * Out::widen(addend[token * P::ldc + row]) : shift;
  }

  static __device__ void run(const typename Warp::W* w, const typename Warp::X* x, Stored* y,
                             float alpha, float beta, const Stored* addend, const Stored* bias,
                             int tokens, const typename Groups::Scale* w_scales = nullptr,
                             const float* x_scales = nullptr, const u8* zero_points = nullptr,
                             u32 block = blockIdx.x, const int* sources = nullptr) {
    if (!P::ragged) tokens = P::n;
    const int warp = threadIdx.x / 32, warp_k = warp % P::warps_k;
    const int warp_row = warp / P::warps_k * Warp::warp_rows;
    const int rank = block % P::blocks_k, block_row = block / P::blocks_k * Warp::block_rows;
    Warp product(w, x, {w_scales, zero_points}, x_scales, tokens, block_row + warp_row, warp_k,
                 rank, sources);
    product.start();

    // In a cluster, each block finishes an equal share of the outputs.
    constexpr int outputs = P::n * block_outputs, each = (outputs + P::blocks_k - 1) / P::blocks_k;
    const int mine = max(0, min(each, outputs - rank * each)), first_output = block_row / halves;
    __shared__ Inbox inbox;
    __shared__ float received[P::blocks_k][halves][P::blocks_k > 1 ? each : 1];
    if constexpr (P::blocks_k > 1) inbox.open();

    product.await_tokens();

    // A thread finishes one output on each lap. What is added to them is fetched now, so that the
    // wait for it passes while the first weights are on their way.
    constexpr int laps = (each + threads - 1) / threads;
    constexpr bool shifted = P::accumulate || P::bias;
    float shifts[laps][halves] = {};
    const auto place = [&](int i) { return first_output + i % block_outputs; };
    const auto exists = [&](int i) {
      return place(i) < all_outputs && (!P::ragged || i / block_outputs < tokens);
    };
    if constexpr (shifted) {
#pragma unroll
      for (int lap = 0; lap < laps; ++lap) {
        const int j = lap * threads + threadIdx.x, i = rank * each + j;
        if (j >= mine || !exists(i)) continue;
#pragma unroll
        for (int half = 0; half < halves; ++half) {
          shifts[lap][half] = shift_of(addend, bias, i / block_outputs, place(i), half, beta);
        }
      }
    }
    const auto store = [&](int lap, int i, const float (&sum)[halves]) {
      if (!exists(i)) return;
      const auto value = [&](int half) {
        return shifted ? alpha * sum[half] + shifts[lap][half] : alpha * sum[half];
      };
      Stored& to = y[i / block_outputs * P::ldc + place(i)];
      if constexpr (gated) {
        to = Out::narrow(P::Activation::of(value(0), value(1)));
      } else {
        to = Out::narrow(P::Activation::of(value(0)));
      }
    };

    __shared__ typename Warp::Partial partials[P::warps_k];
    product.finish(partials[warp_k], warp_row);
    __syncthreads();

    if constexpr (P::blocks_k > 1) inbox.expect(P::blocks_k * mine * halves * sizeof(float));
#pragma unroll
    for (int first = 0; first < outputs; first += threads) {
      const int i = first + threadIdx.x;
      if (i >= outputs) break;
      float sum[halves] = {};
#pragma unroll
      for (int half = 0; half < halves; ++half) {
#pragma unroll
        for (int part = 0; part < P::warps_k; ++part) {
          sum[half] += partials[part][i / block_outputs][Warp::row_for(i % block_outputs, half)];
        }
        if constexpr (P::blocks_k > 1) {
          inbox.send(i / each, &received[rank][half][i % each], sum[half]);
        }
      }
      if constexpr (P::blocks_k == 1) store(first / threads, i, sum);
    }
    if constexpr (P::blocks_k > 1) {
      inbox.await_bytes();
#pragma unroll
      for (int first = 0; first < each; first += threads) {
        const int j = first + threadIdx.x, i = rank * each + j;
        if (j >= mine) break;
        float sum[halves] = {};
#pragma unroll
        for (int part = 0; part < P::blocks_k * halves; ++part) {
          sum[part % halves] += received[part / halves][part % halves][j];
        }
        store(first / threads, i, sum);
      }
    }
  }
};
