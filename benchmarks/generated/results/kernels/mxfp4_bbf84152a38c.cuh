// e2m1 times 2^(scale - 127). Each number is moved to the foot of the wider exponent, and a product
// makes up for the bias, subnormals included.
//
//   s ee m  ->  s 000000ee m000000  times 2^126 in bf16
//               s 000ee m000000000  times 2^14 in fp16
struct Mxfp4 : FourBits<u8, 32, false> {
  template <class To>
  struct Decoder {
    u32 factors;

    __device__ explicit Decoder(Group group) {
      const u32 as_bf16 = max(group.scale << 7, 0x40u);  // 2^-127 is subnormal
      factors = twice(To::is_bf16 ? as_bf16 : To::narrow(Bf16::widen(as_bf16)));
    }

    __device__ u32 pair(u32 word, int i) const {
      const int foot = To::is_bf16 ? 6 : 9, up = foot - 4 * i;
      const u32 sign = word << (12 - 4 * i) & twice(0x8000);
      const u32 bits = masked_onto(up < 0 ? word >> -up : word << up, twice(7 << foot), sign);
      return times_pair<To>(times_pair<To>(bits, two_to<To>(To::is_bf16 ? 126 : 14)), factors);
    }
  };
};
