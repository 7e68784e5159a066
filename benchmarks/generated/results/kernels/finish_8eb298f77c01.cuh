// Applies what is left of an epilogue to a product that has been left in the workspace.
//
//   from   [ gate 0 ... gate h-1 | up 0 ... up h-1 ]   for each token; with no gate, h numbers
//   y      [    y 0 ...    y h-1 ]                     a thread takes `each` neighbours at a time
//
// These may be only some of a layer's outputs, so the bias of the up rows starts at `up`. A product
// may be in several `parts` of k, each `part_size` numbers after the last, which are added in
// order.
template <class P>
struct Finish {
  using From = typename P::From;
  using Out = typename P::Out;
  using Stored = typename Out::Stored;

  static constexpr int halves = 1 + P::Activation::gated, each = P::outputs % 8 == 0 ? 8 : 1;
  static_assert(!(halves == 2 && P::accumulate), "nothing of y's shape can be added before a gate");

  template <class T>
  struct alignas(each == 8 ? 16 : sizeof(T)) Run {
    T value[each];
  };

  static __device__ void run(const typename From::Stored* from, Stored* y, int tokens, int ldy,
                             float beta, const Stored* addend, const Stored* bias) {
    const u64 bits =
        reinterpret_cast<u64>(y) | reinterpret_cast<u64>(addend) | ldy * sizeof(Stored);
    const bool aligned = bits % alignof(Run<Stored>) == 0;
    const i64 first = blockIdx.x * P::threads + threadIdx.x,
              runs = i64(tokens) * (P::outputs / each);
    for (i64 i = first; i < runs; i += P::blocks * P::threads) {
      const i64 token = i / (P::outputs / each), output = i % (P::outputs / each) * each,
                at = token * ldy + output;
      Run<typename From::Stored> products[halves][P::parts];
#pragma unroll
      for (int j = 0; j < halves * P::parts; ++j) {
        const int half = j / P::parts, part = j % P::parts;
        const i64 start = part * P::part_size + (token * halves + half) * P::outputs + output;
        products[half][part] = *reinterpret_cast<const Run<typename From::Stored>*>(from + start);
      }
      Run<Stored> run;
      if (P::accumulate && aligned) run = *reinterpret_cast<const Run<Stored>*>(addend + at);
#pragma unroll
      for (int e = 0; e < each; ++e) {
        const auto sum = [&](int half) {
          float value = From::widen(products[half][0].value[e]);
#pragma unroll
          for (int part = 1; part < P::parts; ++part) {
            value += From::widen(products[half][part].value[e]);
          }
          if (P::bias) value += Out::widen(bias[half * P::up + output + e]);
          if (P::accumulate) value += beta * Out::widen(aligned ? run.value[e] : addend[at + e]);
          return value;
        };
        if constexpr (halves == 2) {
          run.value[e] = Out::narrow(P::Activation::of(sum(0), sum(1)));
        } else {
          run.value[e] = Out::narrow(P::Activation::of(sum(0)));
        }
        if (!aligned) y[at + e] = run.value[e];
      }
      if (aligned) *reinterpret_cast<Run<Stored>*>(y + at) = run;
    }
  }
};
