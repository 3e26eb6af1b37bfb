// The functions of the C library and of the compiler that are easily said in terms of the others.
// Each is inlined like a function of the user's, who may define another of the same name. A call of
// `__builtin_NAME` finds `NAME`. A function may call only those above it.

// The addend is the greatest number below a half, so that no smaller fraction is carried over.
double round(double x) { return trunc(x + copysign(0x1.fffffffffffffp-2, x)); }
float roundf(float x) { return truncf(x + copysignf(0x1.fffffep-2f, x)); }
long lround(double x) { return round(x); }
long lroundf(float x) { return roundf(x); }
long long llround(double x) { return round(x); }
long long llroundf(float x) { return roundf(x); }
long lrint(double x) { return rint(x); }
long lrintf(float x) { return rintf(x); }
long long llrint(double x) { return rint(x); }
long long llrintf(float x) { return rintf(x); }

double fdim(double x, double y) { return x <= y ? 0 : x - y; }
float fdimf(float x, float y) { return x <= y ? 0 : x - y; }

// Long division, in which every subtraction is exact.
double fmod(double x, double y) {
    double rest = fabs(x), divisor = fabs(y), multiple = divisor;
    if (!(rest < __builtin_inf() && divisor > 0)) return __builtin_nan("");
    if (rest < divisor) return x;
    while (multiple + multiple <= rest) multiple += multiple;
    for (; multiple >= divisor; multiple *= 0.5)
        if (rest >= multiple) rest -= multiple;
    return copysign(rest, x);
}
float fmodf(float x, float y) { return fmod(x, y); }

double hypot(double x, double y) {
    double larger = fmax(fabs(x), fabs(y));
    double scale = larger > 0x1p500 ? 0x1p-600 : larger < 0x1p-500 ? 0x1p600 : 1;
    x *= scale, y *= scale;
    return larger == __builtin_inf() ? larger : sqrt(x * x + y * y) / scale;
}
float hypotf(float x, float y) { return hypot(x, y); }

// Halving the argument keeps the exponential finite for as long as the result is.
double cosh(double x) {
    double root = exp(0.5 * fabs(x));
    return 0.5 * root * root + 0.5 / root / root;
}
float coshf(float x) { return cosh(x); }
double sinh(double x) {
    double excess = expm1(0.5 * fabs(x)), root = excess + 1;
    double small = excess * (excess + 2);
    return copysign(excess < 1e9 ? 0.5 * (small + small / (small + 1)) : 0.5 * root * root, x);
}
float sinhf(float x) { return sinh(x); }

// Where the square would overflow, the 1 beside it no longer matters.
double asinh(double x) {
    double size = fabs(x), square = size * size;
    if (size > 1e150) return copysign(log(size) + 0.6931471805599453, x);
    return copysign(log1p(size + square / (1 + sqrt(1 + square))), x);
}
float asinhf(float x) { return asinh(x); }
double acosh(double x) {
    if (x > 1e150) return log(x) + 0.6931471805599453;
    return log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1));
}
float acoshf(float x) { return acosh(x); }
double atanh(double x) { return copysign(0.5 * log1p(2 * fabs(x) / (1 - fabs(x))), x); }
float atanhf(float x) { return atanh(x); }

// Beyond 2 the subtraction would cancel most digits, and Laplace's continued fraction converges.
double erfc(double x) {
    if (!(x > 2)) return 1 - erf(x);
    double fraction = x;
    for (int k = 50; k > 0; k--) fraction = x + 0.5 * k / fraction;
    return 0.5641895835477563 * exp(-x * x) / fraction;
}
float erfcf(float x) { return erfc(x); }

int __normal_exponent(int e) { return e < -1022 ? -1022 : e > 1023 ? 1023 : e; }
double __power_of_two(int e) {
    union { long long bits; double value; } number = {(e + 1023LL) << 52};
    return number.value;
}
// The largest factor comes last, so that a subnormal result is rounded only once.
double ldexp(double x, int e) {
    int last = __normal_exponent(e), middle = __normal_exponent(e - last);
    int first = __normal_exponent(e - last - middle);
    return x * __power_of_two(first) * __power_of_two(middle) * __power_of_two(last);
}
float ldexpf(float x, int e) { return ldexp(x, e); }
double scalbn(double x, int e) { return ldexp(x, e); }
float scalbnf(float x, int e) { return ldexp(x, e); }
double frexp(double x, int *exponent) {
    int shift = fabs(x) < 0x1p-1022 ? 64 : 0;
    union { double value; long long bits; } normal = {x * __power_of_two(shift)};
    int e = x != 0 && fabs(x) < __builtin_inf() ? (normal.bits >> 52 & 2047) - 1022 - shift : 0;
    *exponent = e;
    return ldexp(x, -e);
}
float frexpf(float x, int *exponent) { return frexp(x, exponent); }
double modf(double x, double *whole) {
    *whole = trunc(x);
    return copysign(x == trunc(x) ? 0 : x - trunc(x), x);
}
float modff(float x, float *whole) {
    *whole = truncf(x);
    return copysignf(x == truncf(x) ? 0 : x - truncf(x), x);
}

// One step of Newton's method makes up for the rounding of the exponent.
double cbrt(double x) {
    double size = fabs(x), root = pow(size, 1.0 / 3.0);
    double better = root - (root - size / (root * root)) / 3;
    return copysign(better == better ? better : root, x);
}
float cbrtf(float x) { return cbrt(x); }

_Bool isnan(double x) { return x != x; }
_Bool isinf(double x) { return fabs(x) == __builtin_inf(); }
int isinf_sign(double x) { return x == __builtin_inf() ? 1 : x == -__builtin_inf() ? -1 : 0; }
_Bool isfinite(double x) { return fabs(x) < __builtin_inf(); }
_Bool signbit(double x) { return copysign(1, x) < 0; }

unsigned short __builtin_bswap16(unsigned short x) { return x << 8 | x >> 8; }
unsigned __builtin_bswap32(unsigned x) {
    return x << 24 | (x & 0xff00) << 8 | (x >> 8 & 0xff00) | x >> 24;
}
unsigned long long __builtin_bswap64(unsigned long long x) {
    return (unsigned long long)__builtin_bswap32(x) << 32 | __builtin_bswap32(x >> 32);
}
long __builtin_expect(long value, long expected) { return value; }
void *__builtin_assume_aligned(const void *pointer, unsigned long long alignment) { return pointer; }
