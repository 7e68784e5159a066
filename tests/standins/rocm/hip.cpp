// A HIP runtime whose device memory is the host's. Its clock moves only when a library says so.
// STANDIN_COUNT_STATUS, STANDIN_ARCHITECTURE and STANDIN_UNITS change what it reports.
#include <atomic>
#include <cstring>

#include "standin.hpp"

namespace {
std::atomic<long> now_us = 0, streams = 0;
hipStream_t captured = nullptr;
thread_local hipStreamCaptureMode own_mode = hipStreamCaptureModeGlobal;
}  // namespace

extern "C" {

void standin_elapse(long microseconds) { now_us += microseconds; }
long standin_now() { return now_us; }

hipError_t hipGetDeviceCount(int* count) {
  const auto status = hipError_t(std::stoi(setting("STANDIN_COUNT_STATUS", "0")));
  *count = status ? 0 : std::stoi(setting("STANDIN_COUNT", "1"));
  return status;
}

hipError_t hipGetDevice(int* device) { return *device = 0, hipSuccess; }

hipError_t hipGetDeviceProperties(hipDeviceProp_t* card, int) {
  *card = {};
  std::strcpy(card->name, "Stand-in GPU");
  std::strcpy(card->gcnArchName, (architecture() + ":sramecc+:xnack-").c_str());
  card->multiProcessorCount = std::stoi(setting("STANDIN_UNITS", "4"));
  card->l2CacheSize = 1 << 16;
  return hipSuccess;
}

const char* hipGetErrorString(hipError_t) { return "the stand-in failed"; }

hipError_t hipMalloc(void** data, size_t bytes) {
  if (captured) return hipErrorStreamCaptureUnsupported;
  *data = std::aligned_alloc(256, (bytes + 255) / 256 * 256);
  return *data ? hipSuccess : hipErrorOutOfMemory;
}

hipError_t hipFree(void* data) {
  if (own_mode != hipStreamCaptureModeRelaxed) captured = nullptr;  // which spoils a capture
  return std::free(data), hipSuccess;
}

hipError_t hipThreadExchangeStreamCaptureMode(hipStreamCaptureMode* mode) {
  return std::swap(*mode, own_mode), hipSuccess;
}

hipError_t hipMemcpy(void* to, const void* from, size_t bytes, hipMemcpyKind) {
  return std::memcpy(to, from, bytes), hipSuccess;
}

hipError_t hipDeviceSynchronize() { return hipSuccess; }

hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned) {
  return *stream = reinterpret_cast<hipStream_t>(streams += 8), hipSuccess;
}

// Launches still run at once, but nothing may allocate.
hipError_t hipStreamBeginCapture(hipStream_t stream, hipStreamCaptureMode) {
  return captured = stream, hipSuccess;
}

hipError_t hipStreamIsCapturing(hipStream_t stream, hipStreamCaptureStatus* status) {
  *status =
      stream && stream == captured ? hipStreamCaptureStatusActive : hipStreamCaptureStatusNone;
  return hipSuccess;
}
}
