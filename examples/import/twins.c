// The same kernels as twins.loop. compare.py times each pair.
#include <math.h>
#include <stddef.h>
#include <stdint.h>

// args: n=2048 a=1.5 x_len=2048 y_len=2048
void saxpy(int n, float a, const float *x, float *y)
{
    for (int i = 0; i < n; i++)
        y[i] += a * x[i];
}

// args: n=2000 slope=0.1 x_len=2000 y_len=2000
void leaky_relu(size_t n, float slope, const float *x, float *y)
{
    for (size_t i = 0; i < n; ++i)
        y[i] = x[i] > 0 ? x[i] : slope * x[i];
}

// args: n=2000 seed=12345 key_len=2000 hash_len=2000
void mix(uint32_t seed, const uint32_t *key, uint32_t *hash, unsigned n)
{
    while (n--) {
        uint32_t h = *key++ ^ seed;
        h = (h ^ h >> 16) * 0x7feb352d;
        h = (h ^ h >> 15) * 0x846ca68b;
        *hash++ = h ^ h >> 16;
    }
}

// args: n=2000 start=0.5 delta=0.25
void ramp(int n, float start, float delta, const int x[n], float y[n])
{
    for (int i = 0; i < n; i++)
        y[i] = x[i] * (start + delta * i);
}

// args: h=200 w=203 u_len=40600 v_len=40600
void laplace(int h, int w, const float *u, float *v)
{
    for (int i = 1; i < h - 1; i++)
        for (int j = 1; j < w - 1; j++) {
            int at = i * w + j;
            v[at] = u[at - w] + u[at + w] + u[at - 1] + u[at + 1] - 4 * u[at];
        }
}

// args: n=4000 x_len=4000 x=random:0:5000 key=5000
int find(const int *x, int n, int key)
{
    int i;
    for (i = 0; i < n; i++)
        if (x[i] == key)
            break;
    return i < n ? i : -1;
}

// args: n=4000 x_len=4000
int argmin(const float *x, int n)
{
    float best = INFINITY;
    int at = -1;
    for (int i = 0; i < n; i++)
        if (x[i] < best) {
            best = x[i];
            at = i;
        }
    return at;
}

// args: n=100000 x_len=100000 y_len=100000
int keep_positive(const float *x, float *y, int n)
{
    int k = 0;
    for (int i = 0; i < n; i++)
        if (x[i] > 0)
            y[k++] = x[i];
    return k;
}

// args: n=4000 rgb_len=12000 y_len=4000
void gray(const uint8_t *rgb, uint8_t *y, int n)
{
    for (int i = 0; i < n; i++, rgb += 3)
        y[i] = (77 * rgb[0] + 150 * rgb[1] + 29 * rgb[2]) >> 8;
}

// args: n=1000 terms=12 c_len=12 x_len=1000 y_len=1000
void horner(const float *c, int terms, const float *x, float *y, int n)
{
    for (int i = 0; i < n; i++) {
        float sum = 0;
        for (int k = 0; k < terms; k++)
            sum = sum * x[i] + c[k];
        y[i] = sum;
    }
}

// args: m=200 k=220 n=210 a_len=44000 b_len=46200 c_len=42000
void matmul(int m, int n, int k, const float *a, const float *b, float *c)
{
    for (int i = 0; i < m; i++)
        for (int j = 0; j < n; j++) {
            float sum = 0;
            for (int p = 0; p < k; p++)
                sum += a[i * k + p] * b[p * n + j];
            c[i * n + j] = sum;
        }
}

// args: h=250 w=260 kh=5 kw=5 image_len=67056 weight_len=25 result_len=65000
void convolve(const float *image, const float *weight, float *result, int h, int w, int kh, int kw)
{
    const int stride = w + kw - 1;
    for (int y = 0; y < h; y++)
        for (int x = 0; x < w; x++) {
            float sum = 0;
            for (int dy = 0; dy < kh; dy++)
                for (int dx = 0; dx < kw; dx++)
                    sum += image[(y + dy) * stride + x + dx] * weight[dy * kw + dx];
            result[y * w + x] = sum;
        }
}
