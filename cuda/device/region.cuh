// What printed regions call: the rest of ir::MapOp, and vector loads and stores.

// clang-format off
#define MAP1(Name, ...) struct Name { template <class T> static T of(T a) { __VA_ARGS__; } }
#define MAP2(Name, ...) struct Name { template <class T> static auto of(T a, T b) { __VA_ARGS__; } }
#define MATH(Name, function) MAP1(Name, if constexpr (sizeof(T) == 4) return function##f(a); else return function(a))

MATH(Floor, floor);
MATH(Ceil, ceil);
MATH(Round, rint);
MATH(Sqrt, sqrt);
MATH(Rsqrt, rsqrt);
MATH(Exp, exp);
MATH(Expm1, expm1);
MATH(Log, log);
MATH(Log1p, log1p);
MATH(Tanh, tanh);
MATH(Sin, sin);
MATH(Cos, cos);
MATH(Erf, erf);
MATH(Magnitude, fabs);

MAP1(Copy, return a);
MAP1(Neg, if constexpr (kFloat<T>) return -a; else return Sub::of(T(0), a));
MAP1(Abs, if constexpr (kFloat<T>) return Magnitude::of(a); else return a < T(0) ? Neg::of(a) : a);
MAP1(Sign, return a > T(0) ? T(1) : a < T(0) ? T(-1) : a);
MAP1(Not, if constexpr (kSame<T, bool>) return !a; else return T(~a));
MAP1(Sigmoid, const T e = Exp::of(-Magnitude::of(a)); return (a < 0 ? e : T(1)) / (1 + e));

template <class T>
int shift_count(T count) { return count < T(0) ? 0 : count >= T(kBits<T>) ? kBits<T> - 1 : int(count); }

MAP2(Xor, return T(a ^ b));
MAP2(ShiftLeft, return T(wrapping(a) << shift_count(b)));
MAP2(ShiftRight, return T(a >> shift_count(b)));
MAP2(ReluGrad, return b > 0 ? a : a * T(0));
MAP2(TanhGrad, return a * (1 - b * b));
MAP2(SigmoidGrad, return a * b * (1 - b));
MAP2(Equal, return a == b);
MAP2(NotEqual, return a != b);
MAP2(Less, return a < b);
MAP2(LessEqual, return a <= b);
// clang-format on

struct And {
  template <class T>
  static T identity() {
    return T(-1);
  }
  template <class T>
  static T of(T a, T b) {
    return T(a & b);
  }
};

struct Or {
  template <class T>
  static T identity() {
    return T(0);
  }
  template <class T>
  static T of(T a, T b) {
    return T(a | b);
  }
};

struct Rem {
  static float32 of(float32 a, float32 b) { return fmodf(a, b); }
  static float64 of(float64 a, float64 b) { return fmod(a, b); }
  template <class T>
  static T of(T a, T b) {
    return b == 0 || (kSigned<T> && b == T(-1)) ? T(0) : T(a % b);
  }
};

struct Pow {
  static float32 of(float32 a, float32 b) { return powf(a, b); }
  static float64 of(float64 a, float64 b) { return pow(a, b); }
  template <class T>
  static T of(T base, T exponent) {
    if (exponent < T(0)) return 0;
    T power = 1;
    for (; exponent != 0; exponent /= 2, base = Mul::of(base, base)) {
      if (exponent % 2 != 0) power = Mul::of(power, base);
    }
    return power;
  }
};

struct Select {
  template <class T>
  static T of(bool condition, T a, T b) {
    return condition ? a : b;
  }
};

// Adjacent elements, which move in one instruction if their address allows.
template <class T, int kCount>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Pack {
  T at[kCount];

  static bool is_aligned(const T* address) { return kCount > 1 && uint64(address) % alignof(Pack) == 0; }

  static Pack load(const T* from) {
    if (is_aligned(from)) return *reinterpret_cast<const Pack*>(from);
    Pack pack;
    for (int i = 0; i < kCount; ++i) pack.at[i] = from[i];
    return pack;
  }

  void store(T* to) const {
    if (is_aligned(to)) {
      *reinterpret_cast<Pack*>(to) = *this;
    } else {
      for (int i = 0; i < kCount; ++i) to[i] = at[i];
    }
  }
};
