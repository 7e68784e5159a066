// How the numbers of W or of x are stored. A format has:
//   Stored, in_pack  the type of a number's bits, and how many numbers a pack holds
//   pair<To>         numbers 2i and 2i + 1 of some packs, in a 16-bit type, with no scale and no
//   loss scaled           whether it has fp32 scales. Each is then for `scale_rows` rows and for
//                    `scale_depth` values of k, or with 0 for all of them.
//   scale_index      of a number's scale, in a matrix whose rows have `length` numbers

struct Dense {
  using Stored = u16;
  static constexpr bool scaled = false;
  static constexpr int in_pack = 8, scale_rows = 1, scale_depth = 0;

  template <class To>
  static __device__ u32 pair(const Pack* packs, int i) {
    return packs[i / 4].pair[i % 4];
  }
  static __device__ u32 scale_index(u32, u32, u32) { return 0; }
};
