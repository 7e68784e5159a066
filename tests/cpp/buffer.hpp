// Numbers on the device, and the same on the host.
#pragma once

#include <random>
#include <vector>

#include "vendor.hpp"

// Small whole numbers, `offset` elements into their allocation.
struct Buffer {
  DataType type;
  std::size_t width;
  std::vector<Number> host;
  char *base = nullptr, *device = nullptr;

  Buffer(gemm_tuned::Type element, std::int64_t count, int limit, long offset)
      : type(data_types[int(element)]),
        width(with_type(type, [](auto x) { return sizeof x; })),
        host(count) {
    static thread_local std::mt19937 random;
    const auto draw = [&] { return double(int(random() % (2 * limit + 1)) - limit); };
    for (Number& value : host) value = rounded({draw(), draw()});
    cudaMalloc(reinterpret_cast<void**>(&base), (count + offset) * width);
    device = base + offset * width;
    upload();
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() { cudaFree(base); }

  Number rounded(Number value) const {
    Number room;
    return write_element(type, &room, 0, value), read_element(type, &room, 0);
  }

  void upload() {
    std::vector<Number> bytes(host.size());
    for (std::size_t i = 0; i < host.size(); ++i) write_element(type, bytes.data(), i, host[i]);
    cudaMemcpy(device, bytes.data(), host.size() * width, cudaMemcpyHostToDevice);
  }

  bool device_holds(const std::vector<Number>& wanted, double slack, std::size_t first = 0) const {
    std::vector<Number> bytes(host.size());
    cudaMemcpy(bytes.data(), device, host.size() * width, cudaMemcpyDeviceToHost);
    for (std::size_t i = first; i < wanted.size(); ++i) {
      const Number got = read_element(type, bytes.data(), i);
      const double reach = slack * (1 + std::abs(wanted[i]) / 1024);
      const Number low = rounded(wanted[i] - reach), high = rounded(wanted[i] + reach);
      if (!(low.real() <= got.real() && got.real() <= high.real() && got.imag() == low.imag()))
        return false;
    }
    return true;
  }
};
