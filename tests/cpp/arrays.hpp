// Arrays that a test wrote to a file, each after its size in bytes, brought to the device.
#pragma once

#include <fstream>
#include <string>

#include "gemm_tuned.hpp"

// An allocation of just its size, so that a sanitizer sees any read past it. Null if it is empty.
struct Array {
  std::string host;
  void* device = nullptr;

  explicit Array(std::string bytes) : host(std::move(bytes)) {
    if (host.empty()) return;
    cudaMalloc(&device, host.size());
    cudaMemcpy(device, host.data(), host.size(), cudaMemcpyHostToDevice);
    cudaDeviceSynchronize();  // A stream that does not block would not wait for the copy.
  }
  Array(const Array&) = delete;
  ~Array() { cudaFree(device); }

  const void* get(std::size_t offset = 0) const { return bytes() + offset; }
  const std::uint8_t* bytes() const { return static_cast<const std::uint8_t*>(device); }
};

inline std::string next(std::ifstream& file) {
  std::int64_t size = 0;
  file.read(reinterpret_cast<char*>(&size), sizeof size);
  std::string bytes(size, 0);
  return file.read(bytes.data(), size), bytes;
}

// One product's arrays.
struct Stack {
  Array numbers, scales, zero_points, bias;

  explicit Stack(std::ifstream& file)
      : numbers(next(file)), scales(next(file)), zero_points(next(file)), bias(next(file)) {}
};
