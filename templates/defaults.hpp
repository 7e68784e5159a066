// What runs where nothing beat the default, and on a miss.

#include <unordered_map>
#include <vector>

namespace gemm_tuned {
inline namespace v1 {
namespace detail {

class Defaults {
 public:
  void suspect(const Problem& wrong) { suspects_.push_back(wrong); }

  // The default goes wrong in how it splits K, so the same weights are at risk at any token count,
  // stride or target.
  bool is_suspect(const Problem& p) const {
    return std::any_of(suspects_.begin(), suspects_.end(), [&p](const Problem& wrong) {
      return wrong.m == p.m && wrong.k == p.k && wrong.dtype == p.dtype &&
             wrong.out_dtype == p.out_dtype;
    });
  }

  // cuBLASLt's suggestion for a call, or null. Asking takes tens of microseconds, so it is kept.
  Matmul* suggestion(cublasLtHandle_t lt, const Call& call, Workspace workspace, bool unsplit) {
    const Key key{call.problem, alignment_of(call), unsplit};
    if (const auto known = suggestions_.find(key); known != suggestions_.end())
      return &known->second;
    Matmul matmul;
    if (!matmul.pick(lt, key.problem, key.alignment, workspace, unsplit)) return nullptr;
    if (suggestions_.size() >= max_suggestions) suggestions_.clear();
    return &suggestions_.emplace(key, std::move(matmul)).first->second;
  }

 private:
  static constexpr std::size_t max_suggestions = 16384;  // a server sees shapes without end

  struct Key {
    Problem problem;
    std::uint32_t alignment;
    bool unsplit;

    bool operator==(const Key& x) const {
      return problem == x.problem && alignment == x.alignment && unsplit == x.unsplit;
    }
  };
  struct KeyHash {
    std::size_t operator()(const Key& key) const { return ProblemHash{}(key.problem); }
  };

  std::vector<Problem> suspects_;
  std::unordered_map<Key, Matmul, KeyHash> suggestions_;
};

}  // namespace detail
}  // namespace v1
}  // namespace gemm_tuned
