/* Numerical code: math functions, structs by value, and helpers that return early. */
#include <float.h>
#include <math.h>
#include <stdint.h>

typedef struct { float x, y, z; } Vec;
struct particle { Vec position, velocity; float mass; int alive; };
typedef struct { double re, im; } Complex;

static inline Vec add(Vec a, Vec b) { return (Vec){a.x + b.x, a.y + b.y, a.z + b.z}; }
static inline Vec scale(Vec v, float s) { v.x *= s; v.y *= s; v.z *= s; return v; }
static inline float dot(const Vec *a, const Vec *b) { return a->x * b->x + a->y * b->y + a->z * b->z; }

// args: n=40
void advance(struct particle *p, int n, float dt)
{
    for (int i = 0; i < n; i++) {
        if (!(p[i].alive & 1)) continue;
        p[i].position = add(p[i].position, scale(p[i].velocity, dt));
    }
}

// args: n=30
void forces(int n, const Vec *position, Vec *force)
{
    for (int i = 0; i < n; i++) {
        Vec total = {0};
        for (int j = 0; j < n; j++) {
            Vec d = add(position[j], scale(position[i], -1));
            float r = 1.0f / sqrtf(dot(&d, &d) + 1e-3f);
            total = add(total, scale(d, r * r * r));
        }
        force[i] = total;
    }
}

static Complex times(Complex a, Complex b)
{
    Complex c;
    c.re = a.re * b.re - a.im * b.im;
    c.im = a.re * b.im + a.im * b.re;
    return c;
}

// args: n=32
void butterflies(Complex *x, const Complex *twiddle, int n)
{
    for (int half = 1; half < n; half <<= 1)
        for (int start = 0; start < n; start += 2 * half)
            for (int k = 0; k < half; k++) {
                Complex *lo = x + start + k, *hi = lo + half;
                Complex t = times(twiddle[k * (n / (2 * half))], *hi);
                hi->re = lo->re - t.re, hi->im = lo->im - t.im;
                lo->re += t.re, lo->im += t.im;
            }
}

// args: n=77
// tolerance: 1e-5
void softmax(float *x, int n)
{
    float top = -INFINITY, sum = 0;
    for (int i = 0; i < n; i++) top = fmaxf(top, x[i]); //~ vectorized
    for (int i = 0; i < n; i++) sum += x[i] = expf(x[i] - top);
    for (int i = 0; i < n; i++) x[i] /= sum; //~ vectorized
}

// args: n=50
// tolerance: 1e-12
void many_functions(const double *x, double *y, int n)
{
    for (int i = 0; i < n; i++) {
        double v = 4 * x[i];
        y[i] = 9 + (i > 0 ? sin(M_PI * x[i - 1]) : cos(v)) + atan2(v, 2) + pow(fabs(v), 1.5) + log1p(pow(v, 2));
        y[n + i] = hypot(v, 1e200) / 1e200 + cbrt(v) + sinh(v) * cosh(v) + tanh(v) + erf(v);
    }
}

// args: n=64 x=random:-9:9
void rounding(const float *x, int32_t *out, float *kept, int n)
{
    for (int i = 0; i < n; i++) {
        float half = floorf(x[i]) + 0.5f;
        out[3 * i] = (int32_t)roundf(half) + 100 * (int)lrintf(half);
        out[3 * i + 1] = lround(x[i]) * ceil(x[i]);
        out[3 * i + 2] = isnan(sqrtf(x[i])) + 2 * !!signbit(x[i]) + 4 * !!isfinite(1 / truncf(x[i]));
        kept[n + i] = fmodf(1e9f * x[i], i - 20) + fmod(x[i], 1e-300) * 1e300;
        kept[i] = fminf(sqrtf(x[i]), FLT_MAX) + fmax(0x1.8p-1, fma(x[i], x[i], -DBL_EPSILON));
    }
}

// args: w=23 h=8 limit=40
void escape_times(int *count, int w, int h, int limit)
{
    for (int py = 0; py < h; py++)
        for (int px = 0; px < w; px++) {
            double cr = 3.0 * px / w - 2, ci = 2.0 * py / h - 1, x = 0, y = 0;
            int n = 0;
            while (x * x + y * y <= 4.0 && n < limit) {
                double t = x * x - y * y + cr;
                y = 2 * x * y + ci;
                x = t;
                ++n;
            }
            *count++ = n;
        }
}

static int locate(const float *table, int n, float key)
{
    int lo = 0, hi = n - 1;
    if (key <= table[0]) return 0;
    for (;;) {
        if (hi - lo <= 1) return lo;
        int mid = lo + (hi - lo) / 2;
        if (table[mid] > key) hi = mid; else lo = mid;
    }
}

// args: n=60 m=20 xs=sorted:-1:1
void interpolate(const float *xs, const float *ys, int m, float *points, int n)
{
    for (int i = 0; i < n; i++) {
        int k = locate(xs, m, points[i]);
        points[i] = ys[k] + (ys[k + 1] - ys[k]) * (points[i] - xs[k]);
    }
}

static void track(double value, double *least, double *greatest)
{
    if (value < *least) *least = value;
    if (value > *greatest) *greatest = value;
}

// args: n=88
double spread(const double x[], int n, double *mean)
{
    double least = DBL_MAX, greatest = -DBL_MAX, sum = 0;
    for (int i = 0; i < n; sum += x[i++])
        track(x[i], &least, &greatest);
    if (mean != 0) *mean = sum / n;
    return greatest - least;
}

// args: n=101
// tolerance: 1e-4
float simd_sum(const float *x, int n)
{
    float sum = 100;
#pragma omp simd reduction(+:sum)
    for (int i = 0; i < n; i++) //~ vectorized
        sum += x[i] * x[i];
    return sum;
}

// args: n=45 degree=6
void polynomial(const float *c, int degree, const float *x, float *y, long n)
{
    for (long i = 0; i < n; i++) {
        float value = c[degree];
        for (int k = degree; k--;) value = value * x[i] + c[k];
        y[i] = value * 0.1;
    }
}

// args: n=33 x=random:1:9
void quick_inverse_root(float *x, int n)
{
    for (int i = 0; i < n; i++) {
        float y = x[i];
        int32_t bits = 0x5f3759df - (*(int32_t *)&y >> 1);
        y = *(float *)&bits;
        x[i] = y * (1.5f - 0.5f * x[i] * y * y);
    }
}

// args: n=50
void insertion_sort(int *a, int n)
{
    int i, j;
    for (i = 1; i < n; i++) {
        int key = a[i];
        for (j = i - 1; j >= 0 && a[j] > key; j--)
            a[j + 1] = a[j];
        a[j + 1] = key;
    }
}

typedef union { float number; uint32_t bits; int32_t sign; } Float;

// args: n=70
void to_brain_floats(float *x, uint16_t *y, int n)
{
    for (int i = 0; i < n; i++) { //~ vectorized
        Float in = {x[i]}, out = {.bits = in.bits & 0xffff0000};
        y[i] = (in.bits + 0x8000 - (in.sign < 0)) >> 16;
        in = out;
        x[i] = in.number;
    }
}
