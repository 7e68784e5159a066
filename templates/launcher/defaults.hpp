// What runs where nothing beat the default, and on a miss.

#include <algorithm>
#include <unordered_map>
#include <vector>

namespace gemm_tuned {
inline namespace GEMM_TUNED_LAUNCHER {
namespace detail {

class Defaults {
 public:
  void suspect(const Suspect& wrong) { suspects_.push_back(wrong); }

  bool is_suspect(const Problem& p) const {
    return std::any_of(suspects_.begin(), suspects_.end(), [&p](const Suspect& wrong) {
      return (wrong.k == p.k || wrong.n == p.n) && !is_beyond_library(p) && wrong.m == p.m &&
             wrong.dtype == p.dtype && wrong.out_dtype == p.out_dtype;
    });
  }

  // The library's suggestion for a call, or null. Pointers that suit the one that tuning checked
  // get it.
  Matmul* suggestion(LtHandle lt, const Call& call, Workspace workspace, bool unsplit,
                     Stream stream) {
    const std::uint32_t alignment = alignment_of(call);
    if (alignment >= 16 && alignment < 256) {
      Matmul* usual = look_up(lt, {call.problem, 256, unsplit, workspace.bytes}, workspace, stream);
      if (usual && usual->alignment() <= alignment) return usual;
    }
    return look_up(lt, {call.problem, alignment, unsplit, workspace.bytes}, workspace, stream);
  }

 private:
  struct Key {
    Problem problem;
    std::uint32_t alignment;
    bool unsplit;
    std::size_t workspace_bytes;

    bool operator==(const Key& x) const {
      return problem == x.problem && alignment == x.alignment && unsplit == x.unsplit &&
             workspace_bytes == x.workspace_bytes;
    }
  };
  struct KeyHash {
    std::size_t operator()(const Key& key) const { return hash_of(key.problem); }
  };

  // Asking takes tens of microseconds, so the answer is kept.
  Matmul* look_up(LtHandle lt, const Key& key, Workspace workspace, Stream stream) {
    const auto known = suggestions_.find(key);
    if (known != suggestions_.end()) return &known->second;
    Matmul matmul;
    if (!matmul.pick(lt, key.problem, key.alignment, workspace, key.unsplit, stream)) {
      return nullptr;
    }
    if (suggestions_.size() >= max_remembered) suggestions_.clear();
    return &suggestions_.emplace(key, std::move(matmul)).first->second;
  }

  std::vector<Suspect> suspects_;
  std::unordered_map<Key, Matmul, KeyHash> suggestions_;
};

}  // namespace detail
}  // namespace GEMM_TUNED_LAUNCHER
}  // namespace gemm_tuned
