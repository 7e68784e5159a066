// What becomes of a sum once the bias and the residual have been added. A gate takes two.

struct Identity {
  static constexpr bool gated = false;
  static __device__ float of(float x) { return x; }
};

struct Relu {
  static constexpr bool gated = false;
  static __device__ float of(float x) { return x < 0 ? 0 : x; }
};

struct Relu2 {
  static constexpr bool gated = false;
  static __device__ float of(float x) { return x < 0 ? 0 : x * x; }
};

struct Gelu {
  static constexpr bool gated = false;
  static __device__ float of(float x) {
    return 0.5f * x * (1 + tanhf(0.7978845608f * (x + 0.044715f * x * x * x)));
  }
};

struct Swiglu {
  static constexpr bool gated = true;
  static __device__ float of(float gate, float up) {
    return __fdividef(gate, 1 + __expf(-gate)) * up;
  }
};

// The limit is a fraction, since a template cannot take a float.
template <int numerator, int denominator>
struct LimitedSwiglu {
  static constexpr bool gated = true;
  static __device__ float of(float gate, float up) {
    constexpr float limit = float(numerator) / denominator;
    return Swiglu::of(gate > limit ? limit : gate, up > limit ? limit : up < -limit ? -limit : up);
  }
};

struct Geglu {
  static constexpr bool gated = true;
  static __device__ float of(float gate, float up) { return Gelu::of(gate) * up; }
};

struct ClampedSwiglu {
  static constexpr bool gated = true;
  static __device__ float of(float gate, float up) {
    gate = gate > 7 ? 7 : gate, up = up > 7 ? 7 : up < -7 ? -7 : up;
    return __fdividef(gate, 1 + __expf(-1.702f * gate)) * (up + 1);
  }
};
