// What the examples need besides gemm-tuner: random matrices, a check and a stopwatch.
#pragma once

#include <cuda_bf16.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <vector>

#define QUOTE(text) #text
#define HEADER_OF(model) QUOTE(model.hpp)

[[noreturn]] inline void fail(const char* reason) {
  std::fprintf(stderr, "error: %s\n", reason);
  std::exit(1);
}

inline void check(int status) {
  if (status != 0) fail("a CUDA or cuBLAS call failed");
}

template <class T>
struct Buffer {
  T* data = nullptr;

  explicit Buffer(std::size_t count) { check(cudaMalloc((void**)&data, count * sizeof(T))); }
  Buffer(const Buffer&) = delete;
  ~Buffer() { cudaFree(data); }
};

// Row-major, and uniform in [-1, 1]. A prime number of values repeats, which is quick to make.
struct Matrix : Buffer<__nv_bfloat16> {
  std::size_t rows, cols;
  std::vector<__nv_bfloat16> values = std::vector<__nv_bfloat16>(1000003);

  Matrix(std::size_t rows, std::size_t cols, std::size_t copies = 1)
      : Buffer(rows * cols * copies), rows(rows), cols(cols) {
    static std::minstd_rand random;
    for (auto& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random);
    for (std::size_t at = 0, end = rows * cols * copies; at < end; at += values.size()) {
      const std::size_t bytes = std::min(values.size(), end - at) * sizeof *data;
      check(cudaMemcpy(data + at, values.data(), bytes, cudaMemcpyHostToDevice));
    }
    check(cudaDeviceSynchronize());
  }

  double at(std::size_t row, std::size_t col) const {
    return float(values[(row * cols + col) % values.size()]);
  }
};

// A model reads each weight once a step, so timing rotates through more than the cache can hold.
struct Weights : Matrix {
  int copies;

  Weights(std::size_t out, std::size_t in)
      : Matrix(out, in, count(out * in)), copies(count(out * in)) {}
  const __nv_bfloat16* copy(int i) const { return data + i % copies * rows * cols; }

  static int count(std::size_t elements) {
    int l2_bytes = 0;
    check(cudaDeviceGetAttribute(&l2_bytes, cudaDevAttrL2CacheSize, 0));
    return std::ceil(2.0 * l2_bytes / (elements * sizeof *data));
  }
};

// Compares 500 outputs, the last among them, with sums on the host.
inline bool is_product(const Matrix& y, const Matrix& x, const Matrix& weight, double beta) {
  std::vector<__nv_bfloat16> got(y.rows * y.cols);
  check(cudaDeviceSynchronize());
  check(cudaMemcpy(got.data(), y.data, got.size() * sizeof *y.data, cudaMemcpyDeviceToHost));
  for (std::size_t sample = 0; sample < 500; ++sample) {
    const std::size_t i = got.size() - 1 - sample * 1000003 % got.size();
    double sum = 0;
    for (std::size_t l = 0; l < x.cols; ++l) sum += x.at(i / y.cols, l) * weight.at(i % y.cols, l);
    const double wanted = sum + beta * y.at(i / y.cols, i % y.cols);
    if (!(std::abs(float(got[i]) - wanted) <= std::abs(sum) / 128 + 0.02)) return false;
  }
  return true;
}

// Microseconds a call for each of two functions: medians of graph replays that take turns.
template <class F, class G>
std::pair<double, double> time_both(cudaStream_t stream, const Weights& weights, F f, G g) {
  constexpr int rounds = 21;
  const int calls = weights.copies * std::ceil(32.0 / weights.copies);
  cudaGraphExec_t graphs[2];
  for (int which : {0, 1}) {
    cudaGraph_t graph;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int i = 0; i < calls; ++i) which ? g(weights.copy(i)) : f(weights.copy(i));
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiate(&graphs[which], graph, 0));
    check(cudaGraphDestroy(graph));
  }
  // The card lowers its clock after some 60 ms at its power limit, which must not split the rounds.
  const auto warm = std::chrono::steady_clock::now() + std::chrono::milliseconds(100);
  while (std::chrono::steady_clock::now() < warm) {
    for (auto graph : graphs) check(cudaGraphLaunch(graph, stream));
    check(cudaStreamSynchronize(stream));
  }

  cudaEvent_t marks[2 * rounds + 1];
  for (auto& mark : marks) check(cudaEventCreate(&mark));
  for (int i = 0; i <= 2 * rounds; ++i) {
    check(cudaEventRecord(marks[i], stream));
    check(cudaGraphLaunch(graphs[i % 2], stream));
  }
  check(cudaStreamSynchronize(stream));

  std::vector<float> ms[2];
  for (int i = 0; i < 2 * rounds; ++i) {
    check(cudaEventElapsedTime(&ms[i % 2].emplace_back(), marks[i], marks[i + 1]));
  }
  for (auto mark : marks) check(cudaEventDestroy(mark));
  for (auto graph : graphs) check(cudaGraphExecDestroy(graph));
  for (auto& series : ms) std::sort(series.begin(), series.end());
  return {1e3 * ms[0][rounds / 2] / calls, 1e3 * ms[1][rounds / 2] / calls};
}
