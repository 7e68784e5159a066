// e2m1 times 2^(scale - 127).
struct Mxfp4 : FourBits<u8, 32, false> {
  template <class To>
  struct Decoder {
    u32 factors;

    __device__ explicit Decoder(Group group) {
      const u32 as_bf16 = max(group.scale << 7, 0x40u);  // 2^-127 is subnormal
      factors = twice(To::is_bf16 ? as_bf16 : To::narrow(Bf16::widen(as_bf16)));
    }

    __device__ u32 pair(u32 word, int i) const {
      const u32 number =
          times_pair<To>(moved_e2m1<To>(word, i), two_to<To>(To::is_bf16 ? 126 : 14));
      return times_pair<To>(number, factors);
    }
  };

  template <class To>
  static constexpr bool has_quick = To::is_bf16;

  // A scale of up to 2 can take in the 2^126.
  struct Quick {
    u32 factors;

    static __device__ u32 excess(u32 scales) { return (scales + twice(127)) & twice(256); }

    __device__ explicit Quick(u32 scales) : factors((scales << 7) + twice(126 << 7)) {}

    __device__ u32 pair(u32 word, int i, int row) const {
      return times_pair<Bf16>(moved_e2m1<Bf16>(word, i), twice_half(factors, row));
    }
  };
};
