// Which C++ types hold which element types.

namespace detail {

template <class T, class... Choices>
constexpr bool is_any_of = (std::is_same_v<T, Choices> || ...);

template <class T>
constexpr std::optional<Type> type_of() {
  if (is_any_of<T, float>) return Type::fp32;
  if (is_any_of<T, double>) return Type::fp64;
  if (is_any_of<T, std::int8_t>) return Type::int8;
  if (is_any_of<T, std::int32_t>) return Type::int32;
  if (is_any_of<T, FloatComplex, std::complex<float>>) return Type::complex64;
  if (is_any_of<T, DoubleComplex, std::complex<double>>) return Type::complex128;
  return vendor_type_of<T>();
}

// Another library's FP8, 16-bit and complex types can only be checked by size, and void not at all.
template <class T>
constexpr bool holds(Type type) {
  if constexpr (std::is_void_v<T>) {
    return true;
  } else if constexpr (type_of<T>().has_value()) {
    return type_of<T>() == (type == Type::tf32 ? Type::fp32 : type);
  } else if (is_complex(type)) {
    return std::is_class_v<T> && sizeof(T) == (type == Type::complex64 ? 8 : 16);
  } else {
    const bool is_byte = bits_of(type) <= 8 && type != Type::int8;
    return is_byte ? sizeof(T) == 1 : sizeof(T) == 2 && (type == Type::fp16 || type == Type::bf16);
  }
}

// Quantised weights may always be given as bytes.
template <class T>
constexpr bool holds_weights(const Problem& p) {
  return holds<T>(p.a_dtype()) || (p.is_quantised() && holds<T>(Type::uint8));
}

// Whether a product of `a` and `b` can be written as `out`.
constexpr bool gives(Type a, Type b, Type out) {
  const bool sixteen_bit = b == Type::fp16 || b == Type::bf16;
  if (is_fp8(a) && is_fp8(b) && is_fnuz(a) == is_fnuz(b)) {
    if (is_fp8(out)) return is_fnuz(out) == is_fnuz(b);
    return out == Type::bf16 || out == Type::fp16 || out == Type::fp32;
  }
  if (a != b || b == Type::int32 || b == Type::uint8 || bits_of(b) < 8) return false;
  if (b == Type::int8) return out == Type::int32 || out == Type::fp32;
  return out == b || (sixteen_bit && out == Type::fp32);
}

// Any pointer to device memory converts to this, which keeps its type for a call to check.
class Pointer {
 public:
  constexpr Pointer(std::nullptr_t = nullptr) {}
  template <class T>
  constexpr Pointer(const T* data) : data_(data), holds_(detail::holds<T>) {}

  const void* get() const { return data_; }
  bool holds(Type type) const { return !data_ || holds_(type); }

 private:
  const void* data_ = nullptr;
  bool (*holds_)(Type) = nullptr;
};

}  // namespace detail
