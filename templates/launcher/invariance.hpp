// How a process asks that a token's bits do not depend on its batch.

namespace detail {

// Says why tables must step aside, or returns null.
inline const char* unmet_request(bool is_invariant) {
  const auto is_set = [](const char* name) {
    const char* value = std::getenv(name);
    return value && std::string_view(value).find_first_not_of('0') != std::string_view::npos;
  };
  if (is_invariant) return nullptr;
  if (is_set("CUBLAS_BATCH_INVARIANCE_FLAGS")) {
    return "CUBLAS_BATCH_INVARIANCE_FLAGS is set, so a table without `batch_invariant: true` steps "
           "aside";
  }
  if (!is_set("VLLM_BATCH_INVARIANT")) return nullptr;
  return "VLLM_BATCH_INVARIANT is set, so a table without `batch_invariant: true` steps aside";
}

}  // namespace detail
