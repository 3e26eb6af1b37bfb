// Counters, bounds and subscripts that wrap, change sign or use the top of their range.
#include <stddef.h>
#include <stdint.h>

// args: n=10 y=zeros y_len=7
void hist(unsigned n, int *y) {
    for (unsigned i = 0; i < n; i++) {
        size_t h = i * 2654435761u;
        h %= 7;
        y[h]++;
    }
}

// args: rounds=2 head=1 tail=4294967295 x_len=4
int drain(const int *x, int rounds, uint32_t head, uint32_t tail) {
    int s = 0;
    for (int i = 0; i < rounds; i++, head++) {
        size_t len = head - tail;
        for (size_t j = 0; j < len; j++) s += x[j];
    }
    return s;
}

// args: len=3 r=1 w_len=3
int taps(const int *w, size_t len, int r) {
    int s = 0;
    for (int k = -r; k + r < len; k++) s += w[k + r] * k;
    return s;
}

// args: n=3 d=-1 x_len=5
int shifted(const int *x, unsigned n, int d) {
    int s = 0;
    for (unsigned i = 1; i + d < n; i++) s += x[i];
    return s;
}

// args: n=300 max=18446744073709551615
int sum_at_most(const int *x, size_t n, size_t max) {
    int s = 0;
    for (size_t i = 0; i < n && i < max; i++) s += x[i]; //~ vectorized
    return s;
}

// args: start=18446744073709551615 n=5
long count_from(size_t start, size_t n) {
    long c = 0;
    for (size_t i = start; i < n; i++) c++;
    return c;
}

// args: start=9223372036854775806 n=9223372036854775812
uint64_t across_the_sign(uint64_t start, uint64_t n) {
    uint64_t c = 0;
    for (uint64_t i = start; i < n; i++) c += i >> 62;
    return c;
}

// args: n=4 start=3 dir=-1 x_len=4
int walk(const int *x, unsigned n, unsigned start, int dir) {
    int s = 0;
    for (unsigned i = start; i < n; i += dir) s += x[i];
    return s;
}

// args: n=90 off=4294967295
void look_back(const int *x, int *y, unsigned n, unsigned off) {
    for (unsigned i = 1; i < n; i++) y[i] = x[i + off];
}

// args: n=0 step=0
int never_runs(const int *x, int n, int step) {
    int s = 0;
    for (int i = 0; i < n; i += step) s += x[i];
    return s;
}

// args: tail=4294967290 head=70
void ring(const int *queue, int *y, uint32_t tail, uint32_t head) {
    for (uint32_t i = tail; i != head; i++) *y++ = queue[i & 63];
}

// args: rows=9 start=sorted:0:300
void loaded_offsets(const unsigned *start, const float *x, float *y, unsigned rows) {
    for (unsigned r = 0; r < rows; r++) {
        unsigned base = start[r];
        for (unsigned j = 0; j < 40; j++) y[base + j] += x[j]; //~ vectorized
    }
}

// args: rows=9 start=sorted:0:300
int loaded_bounds(const size_t *start, const int *x, size_t rows) {
    int s = 0;
    for (size_t r = 0; r < rows; r++)
        for (size_t j = start[r]; j < start[r + 1]; j++) s += x[j] * (int)r;
    return s;
}

// The loop changes its own bound, through a store of bytes.
// args: bytes_len=8 count_len=2 count=@bytes bytes=9,0,0,0,0,0,0,0
int shrinking(unsigned char *bytes, const int *count) {
    int i = 0;
    for (; i < *count; i++) bytes[0] = 3;
    return i;
}
