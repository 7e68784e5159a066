// Pair i of a word of 4-bit floats. Each is moved to the foot of the wider exponent, subnormals
// included, so it is too small by the difference of the two biases:
//
//   s ee m  ->  s 000000ee m000000  by 2^126 in bf16
//               s 000ee m000000000  by 2^14 in fp16
template <class To>
__device__ inline u32 moved_e2m1(u32 word, int i) {
  if constexpr (To::is_bf16) {
    // A byte's two numbers move together, and the lower one then has a nibble further to go:
    //   S EEM s eem  ->  S...s..EEM.eem..
    const u32 both =
        chosen_bits(twice(0x01dc), i < 2 ? word << 2 : word >> 6, i < 2 ? word << 8 : word);
    return (i % 2 ? both : both << 4) & twice(0x81c0);
  } else {
    const u32 sign = word << (12 - 4 * i) & twice(0x8000);
    return masked_onto(i < 3 ? word << (9 - 4 * i) : word >> 3, twice(7 << 9), sign);
  }
}
