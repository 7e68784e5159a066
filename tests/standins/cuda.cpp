// The parts of the CUDA driver, runtime, cuBLAS and cuBLASLt that the project calls, on the CPU.
// It is compiled against the real headers, computes real products, and prints what it is asked
// to run. STANDIN_DEVICE, STANDIN_VERSION and STANDIN_INIT set what it claims to be, and with
// STANDIN_CAPTURING a blocking stream is being captured.
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

#include "elements.hpp"

namespace {

constexpr auto ok = CUBLAS_STATUS_SUCCESS, invalid = CUBLAS_STATUS_INVALID_VALUE;
constexpr int refused_algo = 7, failing_algo = 8;  // by the check, and only when launched

int shared_limit = 48 << 10;

const char* setting(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value ? value : otherwise;
}

struct Layout {
  cudaDataType type;
  int64_t rows, cols, ld;
  int32_t batch;
  int64_t stride;
};
struct Desc {
  cudaDataType scale;
  int32_t transa, transb;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  cudaDataType bias_type = CUDA_R_32F;
  const void *bias = nullptr, *scale_a = nullptr, *scale_b = nullptr, *scale_d = nullptr;
  int32_t mode_a = 0, mode_b = 0;
};
struct Algo {
  int32_t attribute[9];
};
struct Preference {
  uint32_t reductions = ~0u;
  uint64_t workspace = 0;
};
template <class T, class Handle>
T& as(Handle handle) {
  return *(T*)(void*)handle;
}

Number load(const void* data, const Layout& l, int64_t item, int64_t row, int64_t col) {
  return read_element(l.type, data, item * l.stride + col * l.ld + row);
}

Number operand(const void* data, const Layout& l, int op, int64_t item, int64_t row, int64_t col) {
  const Number value = op ? load(data, l, item, col, row) : load(data, l, item, row, col);
  return op == CUBLAS_OP_C ? std::conj(value) : value;
}

// Of a row of op(A), or a column of op(B), of which there are `count`.
double scale_at(const void* scales, int mode = 0, int64_t i = 0, int64_t count = 0, int64_t l = 0,
                int64_t k = 0) {
  if (!scales) return 1;
  if (mode == CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F) i += l / 128 * count;
  if (mode == CUBLASLT_MATMUL_MATRIX_SCALE_BLK128x128_32F)
    i = i / 128 * ((k + 511) / 512 * 4) + l / 128;
  return ((const float*)scales)[mode ? i : 0];
}

cublasStatus_t multiply(Desc d, const void* alpha, const void* a, Layout la, const void* b,
                        Layout lb, const void* beta, const void* c, Layout lc, void* out,
                        Layout lo) {
  std::fflush(stdout);
  const int64_t k = d.transa ? la.rows : la.cols;
  if ((d.transa ? la.cols : la.rows) != lc.rows || (d.transb ? lb.rows : lb.cols) != lc.cols ||
      (d.transb ? lb.cols : lb.rows) != k || lc.rows != lo.rows || lc.cols != lo.cols)
    return invalid;
  if (d.mode_b == CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F && (lc.rows | lc.cols) % 4)
    return invalid;
  const Number scale = read_element(d.scale, alpha, 0);
  const Number keep = read_element(d.scale, beta, 0);
  for (int64_t item = 0; item < lc.batch; ++item) {
    const auto left = [&](int64_t i, int64_t l) {
      return operand(a, la, d.transa, item, i, l) * scale_at(d.scale_a, d.mode_a, i, lc.rows, l, k);
    };
    const auto right = [&](int64_t j, int64_t l) {
      return operand(b, lb, d.transb, item, l, j) * scale_at(d.scale_b, d.mode_b, j, lc.cols, l, k);
    };
    const Factors factors(lc.rows, lc.cols, k, left, right);
    for (int64_t i = 0; i < lc.rows; ++i)
      for (int64_t j = 0; j < lc.cols; ++j) {
        Number sum = factors.sum(i, j) * scale;
        if (keep != 0.0) sum += keep * load(c, lc, item, i, j);
        if (d.epilogue & CUBLASLT_EPILOGUE_BIAS) sum += read_element(d.bias_type, d.bias, i);
        if (d.epilogue & CUBLASLT_EPILOGUE_RELU) sum = std::max(sum.real(), 0.0);
        if (d.epilogue & CUBLASLT_EPILOGUE_GELU) sum = gelu(sum.real());
        write_element(lo.type, out, item * lo.stride + j * lo.ld + i, sum * scale_at(d.scale_d));
      }
  }
  return ok;
}

template <class T>
cublasStatus_t take(T& field, const void* value, size_t size) {
  if (size != sizeof field) return invalid;
  std::memcpy(&field, value, size);
  return ok;
}

size_t width(int attribute) { return attribute < 7 ? 4 : 2; }
size_t workspace_needed(const Algo& algo) { return algo.attribute[2] > 1 ? 4096 : 0; }

// From 13.5.1 to 13.6.0, a query looks at the default stream unless it names another.
cublasStatus_t query_on(cudaStream_t stream) {
  const size_t version = cublasLtGetVersion();
  if (stream || !std::getenv("STANDIN_CAPTURING") || version < 130501 || version > 130600)
    return ok;
  return std::puts("spoiled the capture"), CUBLAS_STATUS_INTERNAL_ERROR;
}

}  // namespace

extern "C" {

CUresult cuInit(unsigned) { return CUresult(std::atoi(setting("STANDIN_INIT", "0"))); }
CUresult cuGetErrorString(CUresult, const char** text) {
  return *text = "version mismatch", CUDA_SUCCESS;
}
CUresult cuDriverGetVersion(int* version) {
  return *version = std::atoi(setting("STANDIN_DRIVER", "13000")), CUDA_SUCCESS;
}
CUresult cuDeviceGetCount(int* count) { return *count = 1, CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice* device, int index) { return *device = index, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char* name, int, CUdevice) {
  return std::strcpy(name, "Stand-in GPU"), CUDA_SUCCESS;
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice) {
  const int capability = std::atoi(setting("STANDIN_CAPABILITY", "90"));
  if (which == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) *value = 132;
  if (which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) *value = capability / 10;
  if (which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR) *value = capability % 10;
  return CUDA_SUCCESS;
}

cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSuccess; }
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* card, int) {
  std::strcpy(card->name, setting("STANDIN_DEVICE", "Stand-in GPU"));
  const int capability = std::atoi(setting("STANDIN_CAPABILITY", "90"));
  card->major = capability / 10, card->minor = capability % 10, card->multiProcessorCount = 132;
  return cudaSuccess;
}
cudaError_t cudaMalloc(void** data, size_t size) {
  return posix_memalign(data, 256, size) ? cudaErrorMemoryAllocation : cudaSuccess;
}
cudaError_t cudaFree(void* data) { return std::free(data), cudaSuccess; }
cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind) {
  return std::memcpy(to, from, size), cudaSuccess;
}
cudaError_t cudaDeviceSynchronize() { return cudaSuccess; }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) {
  static char any;
  return *stream = cudaStream_t(&any), cudaSuccess;
}
cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void*) {
  if (const char* error = std::getenv("STANDIN_LOAD_ERROR")) return cudaError_t(std::atoi(error));
  attributes->maxThreadsPerBlock = std::atoi(setting("STANDIN_THREADS", "1024"));
  attributes->maxDynamicSharedSizeBytes = shared_limit;
  return attributes->ptxVersion = std::atoi(setting("STANDIN_PTX", "90")), cudaSuccess;
}
cudaError_t cudaFuncSetAttribute(const void*, cudaFuncAttribute what, int bytes) {
  if (what != cudaFuncAttributeMaxDynamicSharedMemorySize) return cudaErrorInvalidValue;
  return shared_limit = bytes, cudaSuccess;
}
// A program that has primitives.hpp really runs its kernels.
__attribute__((weak)) void emulate(const void*, unsigned, unsigned, unsigned, unsigned, void**);
cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function,
                                void** arguments) {
  if (std::getenv("STANDIN_LAUNCH_FAILS") || int(config->dynamicSmemBytes) > shared_limit) {
    return cudaErrorInvalidValue;
  }
  unsigned cluster = 1;
  for (unsigned i = 0; i < config->numAttrs; ++i) {
    const cudaLaunchAttribute& attribute = config->attrs[i];
    if (attribute.id == cudaLaunchAttributeClusterDimension) cluster = attribute.val.clusterDim.x;
  }
  std::printf("ran kernel\n");
  if (emulate) {
    emulate(function, config->gridDim.x, config->blockDim.x, cluster, config->dynamicSmemBytes,
            arguments);
  }
  return cudaSuccess;
}
const char* cudaGetErrorString(cudaError_t) { return "a runtime error"; }

// A handle holds the size of its workspace.
cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  if (std::getenv("STANDIN_CREATE_FAILS")) return CUBLAS_STATUS_ALLOC_FAILED;
  return *handle = (cublasHandle_t) new size_t(0), ok;
}
cublasStatus_t cublasDestroy(cublasHandle_t handle) { return delete &as<size_t>(handle), ok; }
cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t) {
  return as<size_t>(handle) = 0, ok;
}
cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void*, size_t size) {
  return as<size_t>(handle) = size, ok;
}
const char* cublasGetStatusString(cublasStatus_t) { return "a library error"; }

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t ta,
                                          cublasOperation_t tb, int m, int n, int k,
                                          const void* alpha, const void* a, cudaDataType a_type,
                                          int lda, long long stride_a, const void* b,
                                          cudaDataType b_type, int ldb, long long stride_b,
                                          const void* beta, void* c, cudaDataType c_type, int ldc,
                                          long long stride_c, int batch,
                                          cublasComputeType_t compute, cublasGemmAlgo_t algo) {
  std::printf("ran gemm_ex %d compute %d workspace %zu\n", int(algo), int(compute),
              as<size_t>(handle));
  const bool narrow = c_type == CUDA_R_16F || c_type == CUDA_R_16BF;
  const Layout lc{c_type, m, n, ldc, batch, stride_c};
  return multiply({narrow ? CUDA_R_32F : c_type, ta, tb}, alpha, a,
                  {a_type, ta ? k : m, ta ? m : k, lda, batch, stride_a}, b,
                  {b_type, tb ? n : k, tb ? k : n, ldb, batch, stride_b}, beta, c, lc, c, lc);
}
cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t ta, cublasOperation_t tb,
                            int m, int n, int k, const void* alpha, const void* a,
                            cudaDataType a_type, int lda, const void* b, cudaDataType b_type,
                            int ldb, const void* beta, void* c, cudaDataType c_type, int ldc,
                            cublasComputeType_t compute, cublasGemmAlgo_t algo) {
  return cublasGemmStridedBatchedEx(handle, ta, tb, m, n, k, alpha, a, a_type, lda, 0, b, b_type,
                                    ldb, 0, beta, c, c_type, ldc, 0, 1, compute, algo);
}

size_t cublasLtGetVersion() { return std::atoi(setting("STANDIN_VERSION", "130100")); }
const char* cublasLtGetStatusName(cublasStatus_t) { return "an error"; }
const char* cublasLtGetStatusString(cublasStatus_t) { return "a library error"; }
cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return *handle = (cublasLtHandle_t) new int, ok;
}
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return delete &as<int>(handle), ok; }

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* desc, cublasComputeType_t,
                                        cudaDataType scale) {
  return *desc = (cublasLtMatmulDesc_t) new Desc{scale, 0, 0}, ok;
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t desc) {
  return delete &as<Desc>(desc), ok;
}
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t desc,
                                              cublasLtMatmulDescAttributes_t what,
                                              const void* value, size_t size) {
  Desc& d = as<Desc>(desc);
  if (cublasLtGetVersion() >= 120800) {  // which knows other modes than ours, but checks none
    if (what == CUBLASLT_MATMUL_DESC_A_SCALE_MODE) return take(d.mode_a, value, size);
    if (what == CUBLASLT_MATMUL_DESC_B_SCALE_MODE) return take(d.mode_b, value, size);
  }
  switch (what) {
    case CUBLASLT_MATMUL_DESC_TRANSA: return take(d.transa, value, size);
    case CUBLASLT_MATMUL_DESC_TRANSB: return take(d.transb, value, size);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return take(d.epilogue, value, size);
    case CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE: return take(d.bias_type, value, size);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return take(d.bias, value, size);
    case CUBLASLT_MATMUL_DESC_A_SCALE_POINTER: return take(d.scale_a, value, size);
    case CUBLASLT_MATMUL_DESC_B_SCALE_POINTER: return take(d.scale_b, value, size);
    case CUBLASLT_MATMUL_DESC_D_SCALE_POINTER: return take(d.scale_d, value, size);
    default: return invalid;
  }
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t cols, int64_t ld) {
  return *layout =
             (cublasLtMatrixLayout_t) new Layout{type, int64_t(rows), int64_t(cols), ld, 1, 0},
         ok;
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return delete &as<Layout>(layout), ok;
}
cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t what,
                                                const void* value, size_t size) {
  Layout& l = as<Layout>(layout);
  switch (what) {
    case CUBLASLT_MATRIX_LAYOUT_ROWS: return take(l.rows, value, size);
    case CUBLASLT_MATRIX_LAYOUT_COLS: return take(l.cols, value, size);
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: return take(l.batch, value, size);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET: return take(l.stride, value, size);
    default: return invalid;
  }
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* wish) {
  return *wish = (cublasLtMatmulPreference_t) new Preference, ok;
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t wish) {
  return delete &as<Preference>(wish), ok;
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t wish,
                                                    cublasLtMatmulPreferenceAttributes_t what,
                                                    const void* value, size_t size) {
  if (what == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
    return take(as<Preference>(wish).reductions, value, size);
  if (what == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
    return take(as<Preference>(wish).workspace, value, size);
  return size == 4 ? ok : invalid;
}

cublasStatus_t cublasLtMatmulAlgoGetIds(cublasLtHandle_t, cublasComputeType_t, cudaDataType,
                                        cudaDataType, cudaDataType, cudaDataType, cudaDataType, int,
                                        int* ids, int* count) {
  return ids[0] = 66, *count = 1, ok;
}
cublasStatus_t cublasLtMatmulAlgoInit(cublasLtHandle_t, cublasComputeType_t, cudaDataType,
                                      cudaDataType, cudaDataType, cudaDataType, cudaDataType,
                                      int id, cublasLtMatmulAlgo_t* algo) {
  return as<Algo>(algo) = {{id, 0, 1}}, ok;
}
cublasStatus_t cublasLtMatmulAlgoConfigSetAttribute(cublasLtMatmulAlgo_t* algo,
                                                    cublasLtMatmulAlgoConfigAttributes_t what,
                                                    const void* value, size_t size) {
  return size == width(what) ? std::memcpy(&as<Algo>(algo).attribute[what], value, size),
         ok                  : invalid;
}
cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t* algo,
                                                    cublasLtMatmulAlgoConfigAttributes_t what,
                                                    void* value, size_t size, size_t*) {
  return size == width(what) ? std::memcpy(value, &as<Algo>(algo).attribute[what], size),
         ok                  : invalid;
}
cublasStatus_t cublasLtMatmulAlgoCapGetAttribute(const cublasLtMatmulAlgo_t*,
                                                 cublasLtMatmulAlgoCapAttributes_t what,
                                                 void* value, size_t size, size_t* written) {
  const auto give = [&](std::initializer_list<uint32_t> words) {
    *written = 4 * words.size();
    if (size) std::copy(words.begin(), words.end(), (uint32_t*)value);
    return size == 0 || size == *written ? ok : invalid;
  };
  if (what == CUBLASLT_ALGO_CAP_TILE_IDS)
    return give({CUBLASLT_MATMUL_TILE_64x64, CUBLASLT_MATMUL_TILE_128x64});
  if (what == CUBLASLT_ALGO_CAP_STAGES_IDS) return give({});
  if (what == CUBLASLT_ALGO_CAP_REDUCTION_SCHEME_MASK)
    return give({CUBLASLT_REDUCTION_SCHEME_MASK});
  return give({what >= CUBLASLT_ALGO_CAP_MIN_ALIGNMENT_A_BYTES ? 16u : 1u});
}
cublasStatus_t cublasLtMatmulAlgoCheckForStream(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                                cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                                cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                                const cublasLtMatmulAlgo_t* algo,
                                                cublasLtMatmulHeuristicResult_t* result,
                                                cudaStream_t stream) {
  if (const cublasStatus_t error = query_on(stream)) return error;
  result->state = ok, result->workspaceSize = workspace_needed(as<Algo>(algo));
  return as<Algo>(algo).attribute[0] == refused_algo ? CUBLAS_STATUS_NOT_SUPPORTED : ok;
}
cublasStatus_t cublasLtMatmulAlgoCheck(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                       cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                       cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                       const cublasLtMatmulAlgo_t* algo,
                                       cublasLtMatmulHeuristicResult_t* result) {
  return cublasLtMatmulAlgoCheckForStream({}, {}, {}, {}, {}, {}, algo, result, nullptr);
}
// The first suggestion splits K if it has the workspace, so callers cannot lean on the mask alone.
cublasStatus_t cublasLtMatmulAlgoGetHeuristicForStream(
    cublasLtHandle_t, cublasLtMatmulDesc_t, cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
    cublasLtMatrixLayout_t, cublasLtMatrixLayout_t, cublasLtMatmulPreference_t wish, int wanted,
    cublasLtMatmulHeuristicResult_t* results, int* count, cudaStream_t stream) {
  if (const cublasStatus_t error = query_on(stream)) return error;
  const int parts = as<Preference>(wish).workspace < 4096 ? 1 : 4;
  as<Algo>(&results[0].algo) = {{66, 15, parts, int32_t(as<Preference>(wish).reductions)}};
  if (wanted > 1) as<Algo>(&results[1].algo) = {{21, 5, 1}};
  return *count = std::min(wanted, 2), ok;
}
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t, cublasLtMatmulDesc_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatrixLayout_t, cublasLtMatrixLayout_t,
                                              cublasLtMatmulPreference_t wish, int wanted,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* count) {
  return cublasLtMatmulAlgoGetHeuristicForStream({}, {}, {}, {}, {}, {}, wish, wanted, results,
                                                 count, nullptr);
}
cublasStatus_t cublasLtMatmul(cublasLtHandle_t, cublasLtMatmulDesc_t desc, const void* alpha,
                              const void* a, cublasLtMatrixLayout_t la, const void* b,
                              cublasLtMatrixLayout_t lb, const void* beta, const void* c,
                              cublasLtMatrixLayout_t lc, void* d, cublasLtMatrixLayout_t ld,
                              const cublasLtMatmulAlgo_t* algo, void*, size_t workspace,
                              cudaStream_t) {
  if (c == d && as<Layout>(lc).type != as<Layout>(ld).type) return invalid;
  if (as<Algo>(algo).attribute[0] == failing_algo || workspace < workspace_needed(as<Algo>(algo)))
    return invalid;
  std::printf("ran lt");
  for (const int value : as<Algo>(algo).attribute) std::printf(" %d", value);
  std::printf("\n");
  return multiply(as<Desc>(desc), alpha, a, as<Layout>(la), b, as<Layout>(lb), beta, c,
                  as<Layout>(lc), d, as<Layout>(ld));
}

}  // extern "C"
