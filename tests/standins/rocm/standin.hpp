// What the stand-ins for ROCm's libraries share: settings, a clock, and a product on the CPU.
#pragma once

#include <hip/hip_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "../elements.hpp"

extern "C" void standin_elapse(long microseconds);

inline std::string setting(const char* name, const char* usual = "") {
  const char* value = std::getenv(name);
  return value ? value : usual;
}

inline std::string architecture() { return setting("STANDIN_ARCHITECTURE", "gfx942"); }

// For what the real library would answer with a crash, a hang or a wrong result.
inline void insist(bool condition, const char* rule) {
  if (!condition) std::fprintf(stderr, "the stand-in was misused: %s\n", rule), std::abort();
}

inline bool can_allocate() {
  void* data = nullptr;
  return !hipMalloc(&data, 1) && !hipFree(data);
}

enum class Fault { none, fails, drops_tail_of_k, does_nothing };

struct Solution {
  int index;
  long microseconds;
  Fault fault = Fault::none;
};

struct Operand {
  const void* data;
  hipDataType type;
  int op;  // 111, 112 or 113, in both libraries
  std::int64_t ld, stride;

  Number at(std::int64_t item, std::int64_t row, std::int64_t col) const {
    const Number value =
        read_element(type, data, item * stride + (op == 111 ? col * ld + row : row * ld + col));
    return op == 113 ? std::conj(value) : value;
  }

  // As the matrix cores read it.
  Number factor(std::int64_t item, std::int64_t row, std::int64_t col) const {
    static const bool flushes = !setting("STANDIN_FLUSHES").empty();
    const Number value = at(item, row, col);
    return flushes && type == HIP_R_16F && std::abs(value) < 0x1p-14 ? 0 : value;
  }
};

struct Multiplication {
  std::int64_t m, n, k, batch;
  Number alpha, beta;
  Operand a, b, c, d;

  // `finish` takes each sum and its row. Returns whether the solution ran.
  template <class Finish>
  bool run(const char* library, const Solution& solution, Finish finish) const {
    if (solution.fault == Fault::fails) return false;
    if (!setting("STANDIN_TRACE").empty()) std::printf("ran %s %d\n", library, solution.index);
    standin_elapse(solution.microseconds);
    // A product this large only measures the card's ceiling.
    if (solution.fault == Fault::does_nothing || m * n * k > 1 << 26) return true;
    const std::int64_t depth = k - (solution.fault == Fault::drops_tail_of_k);
    std::vector<Number> rows(m * depth), col(depth);
    for (std::int64_t item = 0; item < batch; ++item) {
      for (std::int64_t e = 0; e < m * depth; ++e) rows[e] = a.factor(item, e / depth, e % depth);
      for (std::int64_t j = 0; j < n; ++j) {
        for (std::int64_t l = 0; l < depth; ++l) col[l] = b.factor(item, l, j);
        for (std::int64_t i = 0; i < m; ++i) {
          Number sum = 0;
          for (std::int64_t l = 0; l < depth; ++l) sum += times(rows[i * depth + l], col[l]);
          sum = times(alpha, sum) + (beta == 0.0 ? 0 : times(beta, c.at(item, i, j)));
          write_element(d.type, const_cast<void*>(d.data), item * d.stride + j * d.ld + i,
                        finish(sum, i));
        }
      }
    }
    return true;
  }
};
