#include "../ptx/primitives.cuh"

// A family for tests. One kernel multiplies into the workspace, and another finishes from there.

// A block takes one token, and keeps its x at the far end of its dynamic shared memory.
template <class P>
struct ToyProduct {
  static __device__ void run(const u16* w, const u16* x, float* sums, int tokens) {
    extern __shared__ float room[];
    float* row = room + P::shared_bytes / 4 - P::k;
    const int token = blockIdx.x;
    if (token >= tokens) return;
    for (int i = threadIdx.x; i < P::k; i += P::threads) {
      row[i] = P::In::widen(x[token * P::ldb + i]);
    }
    __syncthreads();
    for (int out = threadIdx.x; out < P::m; out += P::threads) {
      float sum = 0;
      for (int i = 0; i < P::k; ++i) sum += row[i] * P::In::widen(w[out * P::lda + i]);
      sums[token * P::m + out] = sum;
    }
  }
};

template <class P>
struct ToyFinish {
  static __device__ void run(int tokens, float alpha, const float* sums, u16* y) {
    for (int i = threadIdx.x; i < tokens * P::m; i += P::threads) {
      y[i / P::m * P::ldc + i % P::m] = P::Out::narrow(alpha * sums[i]);
    }
  }
};
