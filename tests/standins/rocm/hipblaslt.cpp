// A hipBLASLt on the CPU. STANDIN_EMPTY leaves only its first suggestion, and none at all for a
// plain product. STANDIN_RETIRED names a solution that its index no longer finds.
#include <algorithm>
#include <cstring>
#include <hipblaslt/hipblaslt-ext.hpp>
#include <map>
#include <optional>

#include "standin.hpp"

namespace {

constexpr auto success = HIPBLAS_STATUS_SUCCESS;
constexpr int unfindable = 202, greedy = 203, narrow = 204, impostor = 206;

// In the order of the heuristic. The best, 204 where it fits and otherwise 0, lie beyond its
// first 8.
const Solution solutions[] = {{100, 1000},
                              {101, 1100},
                              {102, 1100},
                              {103, 1100},
                              {104, 1100},
                              {105, 1100},
                              {106, 1100},
                              {107, 1100},
                              {200, 100, Fault::drops_tail_of_k},
                              {201, 100, Fault::fails},
                              {unfindable, 100},
                              {greedy, 100},
                              {impostor, 100},
                              {narrow, 600},
                              {0, 800}};

struct Handle {
  std::optional<hipStream_t> stream;
};

// Descriptors of every kind are attributes by number. Those of a layout's creation are among them.
struct Attributes : std::map<int, std::int64_t> {
  std::int64_t get(int which, std::int64_t usual = 0) const {
    return count(which) ? at(which) : usual;
  }
  const void* pointer(int which) const { return reinterpret_cast<const void*>(get(which)); }
};
constexpr int scale_type = -1;

const Attributes& attributes(const void* opaque) { return *static_cast<const Attributes*>(opaque); }

template <class Opaque>
hipblasStatus_t create(Opaque** made, std::map<int, std::int64_t> initial) {
  return *made = reinterpret_cast<Opaque*>(new Attributes{initial}), success;
}

hipblasStatus_t destroy(void* opaque) { return delete static_cast<Attributes*>(opaque), success; }

hipblasStatus_t set(void* opaque, int which, const void* value, size_t size, bool is_wide) {
  insist(size == (is_wide ? 8 : 4), "an attribute has the wrong size");
  std::int64_t number = 0;
  std::memcpy(&number, value, size);
  return (*static_cast<Attributes*>(opaque))[which] = number, success;
}

hipDataType type_of(const void* layout) {
  return hipDataType(attributes(layout).get(HIPBLASLT_MATRIX_LAYOUT_TYPE));
}

bool is_ocp(hipDataType x) { return x == HIP_R_8F_E4M3 || x == HIP_R_8F_E5M2; }
bool is_fnuz(hipDataType x) { return x == HIP_R_8F_E4M3_FNUZ || x == HIP_R_8F_E5M2_FNUZ; }
bool is_fp8(hipDataType x) { return is_ocp(x) || is_fnuz(x); }

// The workspace that a solution needs, or nothing if it cannot run the problem.
std::optional<size_t> needs(int index, const void* desc, const void* a, const void* c,
                            const void* d) {
  const Attributes& how = attributes(desc);
  insist(architecture() != "gfx1030", "this card has no hipBLASLt kernels");
  insist(type_of(a) != HIP_C_32F && type_of(a) != HIP_C_64F, "there are no complex types");
  insist(is_fp8(type_of(a)) == how.count(HIPBLASLT_MATMUL_DESC_A_SCALE_POINTER),
         "FP8 problems, and only they, are looked up with scales");
  const bool biased = how.get(HIPBLASLT_MATMUL_DESC_EPILOGUE) & HIPBLASLT_EPILOGUE_BIAS;
  if ((architecture() == "gfx942" ? is_ocp : is_fnuz)(type_of(a)) || type_of(c) != type_of(d) ||
      (is_fp8(type_of(d)) && biased) ||
      (index == narrow && attributes(d).get(HIPBLASLT_MATRIX_LAYOUT_COLS) % 4 != 0)) {
    return std::nullopt;
  }
  return index == greedy ? size_t{1} << 40 : index == narrow ? 4096 : 0;
}

hipblasLtMatmulHeuristicResult_t result_for(int index) {
  hipblasLtMatmulHeuristicResult_t result{};
  // The index lies elsewhere than in the real library, so that nobody can lean on where it is.
  std::memcpy(result.algo.data + 8, &index, sizeof index);
  return result;
}

const Solution* find(int index) {
  const auto found = std::find_if(std::begin(solutions), std::end(solutions),
                                  [&](const Solution& x) { return x.index == index; });
  return found == std::end(solutions) ? nullptr : found;
}

}  // namespace

hipblasStatus_t hipblasLtCreate(hipblasLtHandle_t* handle) {
  int count = 0;
  if (hipGetDeviceCount(&count) || !can_allocate()) std::exit(1);  // as the real one does
  return *handle = new Handle, success;
}

hipblasStatus_t hipblasLtDestroy(hipblasLtHandle_t handle) {
  return delete static_cast<Handle*>(handle), success;
}

hipblasStatus_t hipblasLtGetVersion(hipblasLtHandle_t, int* version) {
  return *version = 100202, success;
}

hipblasStatus_t hipblasLtGetGitRevision(hipblasLtHandle_t, char* text) {
  return std::strcpy(text, setting("STANDIN_HIPBLASLT_COMMIT", "abc123").c_str()), success;
}

hipblasStatus_t hipblasLtMatrixLayoutCreate(hipblasLtMatrixLayout_t* layout, hipDataType type,
                                            uint64_t rows, uint64_t cols, int64_t ld) {
  return create(layout, {{HIPBLASLT_MATRIX_LAYOUT_TYPE, type},
                         {HIPBLASLT_MATRIX_LAYOUT_ROWS, rows},
                         {HIPBLASLT_MATRIX_LAYOUT_COLS, cols},
                         {HIPBLASLT_MATRIX_LAYOUT_LD, ld}});
}

hipblasStatus_t hipblasLtMatmulDescCreate(hipblasLtMatmulDesc_t* desc, hipblasComputeType_t compute,
                                          hipDataType scale) {
  const auto fitting = compute == HIPBLAS_COMPUTE_64F   ? HIP_R_64F
                       : compute == HIPBLAS_COMPUTE_32I ? HIP_R_32I
                                                        : HIP_R_32F;
  insist(scale == fitting, "alpha and beta are not of the compute type");
  return create(desc, {{scale_type, scale}});
}

hipblasStatus_t hipblasLtMatmulPreferenceCreate(hipblasLtMatmulPreference_t* preference) {
  return create(preference, {});
}

hipblasStatus_t hipblasLtMatrixLayoutDestroy(hipblasLtMatrixLayout_t x) { return destroy(x); }
hipblasStatus_t hipblasLtMatmulDescDestroy(hipblasLtMatmulDesc_t x) { return destroy(x); }
hipblasStatus_t hipblasLtMatmulPreferenceDestroy(hipblasLtMatmulPreference_t x) {
  return destroy(x);
}

hipblasStatus_t hipblasLtMatrixLayoutSetAttribute(hipblasLtMatrixLayout_t layout,
                                                  hipblasLtMatrixLayoutAttribute_t which,
                                                  const void* value, size_t size) {
  return set(layout, which, value, size, which != HIPBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
}

hipblasStatus_t hipblasLtMatmulDescSetAttribute(hipblasLtMatmulDesc_t desc,
                                                hipblasLtMatmulDescAttributes_t which,
                                                const void* value, size_t size) {
  const bool is_pointer =
      which == HIPBLASLT_MATMUL_DESC_BIAS_POINTER || which >= HIPBLASLT_MATMUL_DESC_A_SCALE_POINTER;
  return set(desc, which, value, size, is_pointer);
}

hipblasStatus_t hipblasLtMatmulPreferenceSetAttribute(hipblasLtMatmulPreference_t preference,
                                                      hipblasLtMatmulPreferenceAttributes_t which,
                                                      const void* value, size_t size) {
  return set(preference, which, value, size, true);
}

// It suggests solutions whatever workspace they need, so callers cannot lean on the preference.
hipblasStatus_t hipblasLtMatmulAlgoGetHeuristic(hipblasLtHandle_t, hipblasLtMatmulDesc_t desc,
                                                hipblasLtMatrixLayout_t a, hipblasLtMatrixLayout_t,
                                                hipblasLtMatrixLayout_t c,
                                                hipblasLtMatrixLayout_t d,
                                                hipblasLtMatmulPreference_t, int wanted,
                                                hipblasLtMatmulHeuristicResult_t results[],
                                                int* count) {
  if (!setting("STANDIN_EMPTY").empty()) {
    wanted = attributes(desc).get(HIPBLASLT_MATMUL_DESC_EPILOGUE) != HIPBLASLT_EPILOGUE_DEFAULT;
  }
  *count = 0;
  for (const Solution& x : solutions) {
    if (*count < wanted && needs(x.index, desc, a, c, d)) results[(*count)++] = result_for(x.index);
  }
  return success;
}

hipblasStatus_t hipblasLtMatmul(hipblasLtHandle_t handle, hipblasLtMatmulDesc_t desc,
                                const void* alpha, const void* a, hipblasLtMatrixLayout_t a_layout,
                                const void* b, hipblasLtMatrixLayout_t b_layout, const void* beta,
                                const void* c, hipblasLtMatrixLayout_t c_layout, void* d,
                                hipblasLtMatrixLayout_t d_layout, const hipblasLtMatmulAlgo_t* algo,
                                void*, size_t workspace_bytes, hipStream_t stream) {
  if (!c || !d) return HIPBLAS_STATUS_INVALID_VALUE;
  auto& used = static_cast<Handle*>(handle)->stream;
  insist(used.value_or(stream) == stream, "two streams share a handle");
  used = stream;
  auto copy = *algo;
  const int index = hipblaslt_ext::getIndexFromAlgo(copy);
  const auto bytes = needs(index, desc, a_layout, c_layout, d_layout);
  insist(bytes && *bytes <= workspace_bytes, "a solution was launched on what it cannot run");

  const Attributes &how = attributes(desc), &out = attributes(d_layout);
  const auto operand = [](const void* data, const void* layout, std::int64_t op) {
    const Attributes& x = attributes(layout);
    return Operand{data, type_of(layout), int(op), x.get(HIPBLASLT_MATRIX_LAYOUT_LD),
                   x.get(HIPBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET)};
  };
  const auto scale = [&](int which) {
    return how.pointer(which) ? read_element(HIP_R_32F, how.pointer(which), 0) : 1.0;
  };
  const auto transa = how.get(HIPBLASLT_MATMUL_DESC_TRANSA);
  const auto scalars = hipDataType(how.get(scale_type));
  const Multiplication product{
      out.get(HIPBLASLT_MATRIX_LAYOUT_ROWS),
      out.get(HIPBLASLT_MATRIX_LAYOUT_COLS),
      attributes(a_layout).get(transa == HIPBLAS_OP_N ? HIPBLASLT_MATRIX_LAYOUT_COLS
                                                      : HIPBLASLT_MATRIX_LAYOUT_ROWS),
      out.get(HIPBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1),
      read_element(scalars, alpha, 0) * scale(HIPBLASLT_MATMUL_DESC_A_SCALE_POINTER) *
          scale(HIPBLASLT_MATMUL_DESC_B_SCALE_POINTER),
      read_element(scalars, beta, 0),
      operand(a, a_layout, transa),
      operand(b, b_layout, how.get(HIPBLASLT_MATMUL_DESC_TRANSB)),
      operand(c, c_layout, HIPBLAS_OP_N),
      operand(d, d_layout, HIPBLAS_OP_N)};

  const auto fused = how.get(HIPBLASLT_MATMUL_DESC_EPILOGUE);
  const auto bias_type = hipDataType(how.get(HIPBLASLT_MATMUL_DESC_BIAS_DATA_TYPE));
  const void* bias = how.pointer(HIPBLASLT_MATMUL_DESC_BIAS_POINTER);
  const Number scale_d = scale(HIPBLASLT_MATMUL_DESC_D_SCALE_POINTER);
  const bool ran = product.run("hipblaslt", *find(index), [&](Number sum, std::int64_t row) {
    if (fused & HIPBLASLT_EPILOGUE_BIAS) sum += read_element(bias_type, bias, row);
    if (fused & HIPBLASLT_EPILOGUE_RELU) sum = std::max(sum.real(), 0.0);
    if (fused & HIPBLASLT_EPILOGUE_GELU) sum = gelu(sum.real());
    return times(sum, scale_d);
  });
  return ran ? success : HIPBLAS_STATUS_INTERNAL_ERROR;
}

namespace hipblaslt_ext {

int getIndexFromAlgo(hipblasLtMatmulAlgo_t& algo) {
  int index = 0;
  return std::memcpy(&index, algo.data + 8, sizeof index), index;
}

hipblasStatus_t getAlgosFromIndex(hipblasLtHandle_t, std::vector<int>& indices,
                                  std::vector<hipblasLtMatmulHeuristicResult_t>& results) {
  for (const int index : indices) {
    if (find(index) && index != unfindable && setting("STANDIN_RETIRED") != std::to_string(index)) {
      results.push_back(result_for(index == impostor ? unfindable : index));
    }
  }
  return success;
}

hipblasStatus_t matmulIsAlgoSupported(hipblasLtHandle_t, hipblasLtMatmulDesc_t desc, const void*,
                                      hipblasLtMatrixLayout_t a, hipblasLtMatrixLayout_t,
                                      const void*, hipblasLtMatrixLayout_t c,
                                      hipblasLtMatrixLayout_t d, hipblasLtMatmulAlgo_t& algo,
                                      size_t& workspace_bytes) {
  const auto bytes = needs(getIndexFromAlgo(algo), desc, a, c, d);
  workspace_bytes = bytes.value_or(0);
  return bytes ? success : HIPBLAS_STATUS_INVALID_VALUE;
}

}  // namespace hipblaslt_ext
