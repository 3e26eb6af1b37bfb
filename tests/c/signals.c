/* Filters, transforms and codecs, in the manner of DSP and Fortran-born libraries. */
#include <math.h>
#include <stdint.h>
#include <string.h>

typedef struct { float re, im; } Complex;
typedef struct { int16_t history[4]; int32_t level; uint8_t phase; } Channel;

// args: taps=13 n=90
void fir_q15(const int16_t *in, const int16_t *coeffs, int16_t *out, uint16_t taps, uint32_t n)
{
    const int16_t *px, *pb;
    uint32_t blocks = n, left;
    while (blocks > 0U) {
        int64_t acc = 0;
        px = in++;
        pb = coeffs + taps - 1;
        left = taps >> 2;
        while (left--) {
            acc += (int32_t)*px++ * *pb--;
            acc += (int32_t)*px++ * *pb--;
            acc += (int32_t)*px++ * *pb--;
            acc += (int32_t)*px++ * *pb--;
        }
        for (left = taps % 4U; left; --left)
            acc += (int32_t)*px++ * *pb--;
        acc >>= 15;
        *out++ = acc > INT16_MAX ? INT16_MAX : acc < INT16_MIN ? INT16_MIN : acc;
        blocks--;
    }
}

static Complex times(Complex a, Complex b)
{
    return (Complex){a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re};
}

// args: n=64
void radix_two(Complex *x, const Complex *roots, unsigned n)
{
    unsigned i, j, bit, span;
    for (i = 1, j = 0; i < n; i++) {
        for (bit = n >> 1; j & bit; bit >>= 1)
            j ^= bit;
        if (i < (j ^= bit)) {
            Complex held = x[i];
            x[i] = x[j], x[j] = held;
        }
    }
    for (span = 1; span < n; span <<= 1)
        for (Complex *low = x; low < x + n; low += 2 * span)
            for (j = 0; j != span; ++j) {
                Complex *high = low + span + j;
                *high = times(*high, roots[j * (n / span / 2)]);
                Complex old = low[j];
                low[j].re += high->re, low[j].im += high->im;
                *high = (Complex){old.re - high->re, old.im - high->im};
            }
}

// args: n=40 incx=-3 incy=2
double strided_dot(int n, double *dx, int incx, double *dy, int incy)
{
    int i, ix = 1, iy = 1;
    double sum = 0.;
    --dx, --dy;
    if (incx < 0) ix = (-n + 1) * incx + 1;
    if (incy < 0) iy = (-n + 1) * incy + 1;
    for (i = 1; i <= n; ++i) {
        sum += dx[ix] * dy[iy];
        ix += incx;
        iy += incy;
    }
    return sum + i + ix;
}

// args: w=9 h=7 pitch=20
void upside_down(const uint8_t *src, uint8_t *dst, int w, int h, int pitch)
{
    src += (h - 1) * pitch;
    pitch = -pitch;
    for (; h; h--, src += pitch - 2 * w) {
        const uint8_t *end = src + 2 * w;
        do {
            *dst++ = (src[0] + src[1] + 1) >> 1;
        } while ((src += 2) != end);
    }
}

// args: n=50 channels=3
void smooth_channels(Channel *state, int16_t *samples, int n, int channels)
{
    for (Channel *c = state + channels; c-- != state; samples++)
        for (int i = 0, k; i < n; i++) {
            for (k = 3; k > 0; k--)
                c->history[k] = c->history[k - 1];
            c->history[k] = samples[i * channels];
            c->level += c->history[c->phase++ & 3] - (c->level >> 4);
            samples[i * channels] = c->level >> 4;
        }
}

// args: n=120
int run_lengths(const uint8_t *in, int n, uint8_t *out)
{
    const uint8_t *end = in + n;
    uint8_t *start = out;
    while (in < end) {
        unsigned char run = 1, top = *in++ >> 7;
        for (; in < end && *in >> 7 == top && run < 255; in++)
            run++;
        if (run == 1) {
            *out++ = top;
            continue;
        }
        *out++ = 2 + top, *out++ = run;
    }
    return out - start;
}

// args: n=37
void insertion_sort(float *a, size_t n)
{
    for (size_t gap = n / 2; gap; gap /= 2)
        for (size_t i = gap, j; i < n; i++) {
            float held = a[i];
            for (j = i; j >= gap && a[j - gap] > held; j -= gap)
                a[j] = a[j - gap];
            a[j] = held;
        }
}

// args: n=100 rate=40000
void resample(const float *in, float *out, int n, uint32_t rate)
{
    uint32_t phase = 0xfff00000u;
    while (n-- > 0) {
        *out++ = in[phase >> 24] + in[(phase + rate) >> 24] * (phase & 0xffff);
        phase += rate;
    }
}

// args: n=60
void noise_lookup(const float *table, float *out, int n)
{
    int seed = 1;
    unsigned state = 7;
    for (int i = 0; i < n; i++) {
        seed = seed * 1103515245 + 12345;
        state = state * 69069 + i;
        out[i] = table[(seed >> 16 & 255) + state % 100] + table[(unsigned)(seed + i) % 97];
    }
}

// args: w=12 h=9
void clamped_window(const uint8_t *src, uint8_t *dst, unsigned w, unsigned h)
{
    for (unsigned y = 0; y < h; y++)
        for (unsigned x = 0; x < w; x++) {
            unsigned sum = 0;
            for (int dy = -1; dy <= 1; dy++)
                for (int dx = -1; dx <= 1; dx++) {
                    unsigned u = x + dx;
                    int v = y + dy;
                    if (u < w && (unsigned)v < h && x - 1 < w)
                        sum += src[v * w + u] + src[(y + h + dy) % h * w + (x + dx) % w];
                }
            dst[y * w + x] = sum / 9;
        }
}

// args: n=6
void whole_matrix(double a[6][6], int n)
{
    double *p = &a[0][0];
    for (int i = 0; i < n * 6; i++)
        p[i] += i;
}

// args: n=30
long backwards(const long *a, size_t n, unsigned short m)
{
    long sum = 0;
    for (size_t i = n - 1; i < n; i--)
        sum = sum * 3 + a[i];
    for (size_t i = n; i-- > 0;)
        sum ^= a[i] + i;
    for (unsigned i = m; i != -1; i--)
        sum += a[i];
    for (float t = 0; t < 1; t += 0.125f)
        sum += a[(int)(t * 8)];
    for (int i = 0; i < n * 0.3; i++)
        sum -= a[i];
    for (int i = 0; i * i < n; i++)
        sum -= a[i];
    return sum;
}

// args: n=130
void scale_exactly(const double *x, double *scaled, double *parts, int *exponents, int n)
{
    for (int i = 0; i < n; i++) {
        scaled[i] = ldexp(i % 16 ? x[i] : 0, (i - 65) * 17);
        scaled[n + i] = scalbn(x[i] * 1e308, -2000 - i);
        scaled[2 * n + i] = ldexpf(x[i], -30 - i) + ldexp(x[i] * 1e-320, 1950 + i);
        parts[i] = frexp(scaled[i], &exponents[i]);
        parts[n + i] = modf(scaled[i], &parts[2 * n + i]);
    }
}

// args: n=100
// tolerance: 1e-12
void inverse_hyperbolics(const double *x, double *y, int n)
{
    for (int i = 0; i < n; i++) {
        double wide = ldexp(x[i], i % 4 ? i - 50 : 10 * i);
        y[4 * i] = asinh(wide);
        y[4 * i + 1] = acosh(1 + wide);
        y[4 * i + 2] = atanh(i % 2 ? x[i] : wide);
        y[4 * i + 3] = erfc(x[i] + (i % 2 ? 2 : i / 4.0));
    }
}
