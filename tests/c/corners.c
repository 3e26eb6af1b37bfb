/* Where C's rules are easy to get wrong. */
#include <stddef.h>
#include <stdint.h>
#include <string.h>

// args: n=100
unsigned promotions(const signed char *a, const unsigned short *b, long *out, int n)
{
    unsigned total = 0;
    for (int i = 0; i < n; i++) {
        out[i] = (a[i] < 1u) + (a[i] < b[i]) * 2 + (-b[i] >> 3) + (~a[i] & 0x80000000) + a[i] % 7 / 2u;
        out[i] += (unsigned char)(a[i] << 3) - (short)(b[i] * 3) + (long)(b[i] * b[i]) + '\377';
        total -= (_Bool)(a[i] & 2) + (a[i] ? 1 : 2u) - sizeof(a[i] < 0) + (uint8_t)(a[i] + b[i]) / 3;
    }
    return total;
}

// args: n=150 size=61
int wrapping_hash(const uint8_t *key, int n, int *table, int size)
{
    int h = 17;
    for (int i = 0; i < n; i++) {
        h = h * 31 + key[i];
        table[(h * 131 + i) & 63]++;
        int slot = i * 1103515245 + 12345;
        if (slot < 0) slot = -(slot + 1);
        table[slot % size] ^= h;
        table[(uint8_t)(i * 7) / 2] += i * 715827883 > 0;
    }
    return h;
}

// args: head=5 tail=4294967290
int ring_buffer(const int *ring, unsigned head, unsigned tail)
{
    int sum = 0;
    for (unsigned i = tail; i != head; i++)
        sum += ring[i & 15];
    return sum;
}

// args: n=9 first=-2
int loops_that_do_not_run(int *a, unsigned n, int first)
{
    int runs = 0;
    for (int i = -3; i < n; i++) runs++;
    for (int i = first; i < n; i++) runs += 10;
    for (size_t i = 0; i < n; i++)
        for (size_t j = i - 1; j < n; j++) runs += 100;
    for (unsigned i = 0; i - 1 < n; i++) runs += 100000;
    for (size_t i = n - 1; i < n; i--) a[i] = runs++;
    return runs;
}

int narrow_counters(int *a)
{
    uint8_t n = 0;
    int sum = 0;
    do sum++; while (--n);
    for (uint8_t i = 250; i != 4; i++) sum += 1000;
    for (short i = 100; i > 0; i--) a[i] = i;
    return sum;
}

// args: n=50
int counters_afterwards(const int *a, int *out, int n)
{
    int i, j, k = n, m = 0;
    for (i = 3; i < n; i += 4) out[i] = i;
    for (j = n; j < 5; j++) out[j] = j;
    out[0] = i + 100 * j;
    for (i = n; i >= 10; i -= 7);
    while (k--) if (a[k] % 5 == 0) break;
    out[1] = i + 100 * k;
    k = 3;
    while (k--) m++;
    j = n;
    do m += j; while (++j < 5);
    do { if (a[j] & 1) continue; m++; } while (j++ <= 60);
    return k + 10 * j + 1000 * m;
}

// args: n=60
int counter_changed_in_the_body(int *a, int n)
{
    int i;
    for (i = 0; i < n; i++) {
        if (a[i] % 3 == 0) i++;
        if (a[i] % 7 == 0) n--;
        a[i] = i;
    }
    for (a[100] = 20, i = 0; i < a[100]; i++) a[95 + i] = 12;
    return i + n;
}

// args: n=40
int effects_in_expressions(int *a, int *b, int n)
{
    int i = 0, j = 0, last = 0;
    while (i < n) {
        if (a[i++] > 0 && (last = b[j++] += 3) < 0) b[j++] = --last;
        last ^= a[i] & 1 ? i++ : (j++, a[i] = b[j] = j);
        b[j & 31]-- || a[j & 31]++;
        a[100 + (a[i] & 7)] -= (last++, last & 3);
    }
    return last + j;
}

// args: n=30
void pointer_reuse(float *a, float *b, int n)
{
    float *p = NULL;
    for (p = a; p < a + n; p += 2) p[1] = p[0];
    for (p = b + n; p-- != b;) *p = p[1] - *(a + (p - b));
    p = n > 10 ? &a[3] : a + 1;
    0[p] = p[-1];
}

// args: n=12
int nested_exits(int a[12][12], int n)
{
    int i, j = 0;
    for (i = 0; i < n; i++) {
        for (j = 0; j < n; j++) {
            if (a[i][j] % 5 == 0) goto next_row;
            if (a[i][j] % 23 == 0) goto done;
            a[i][j] = j;
        }
        a[i][0] = -1;
    next_row:;
    }
done:
    return i * 100 + j;
}

// args: n=25
int scopes(int *a, int n)
{
    typedef short n_t;
    int x = 1;
    for (int i = 0; i < n; i++) {
        int x = i * 2, previous[2] = {x};
        { n_t x = a[i]; a[i] = x + previous[1]++; }
        for (int i = 0; i < 2; i++) x += previous[i];
        a[i] += x;
    }
    return x;
}

// args: n=20 offset=-3
void unsigned_subscripts(const int *a, int *b, unsigned n, int offset)
{
    for (unsigned i = 3; i < n; i++) b[i] = a[i + offset] + a[(i - 4) % n] + a[i + UINT32_MAX];
    for (size_t i = n; i--;) b[n + i] = a[i / 2] + a[(i - 1) % 7] + (i - 5 < 3);
}

// args: a_len=7
implicit_int(a, a_len)
short *a;
{
    register int i, sum = 0;
    for (i = 0; i < a_len; i++) {
        if (a[i] < 0) goto skip;
        sum += a[i];
    skip:
    }
    return sum;
}

// args: n=9
int wrapped_starts(const int *a, unsigned n)
{
    int sum = 0;
    for (unsigned i = 0; i < n; i++) {
        size_t before = (size_t)i - 1;
        for (unsigned j = i - 1; j < n; j++) sum += a[j];
        for (size_t j = before; j < n; j++) sum ^= a[j];
        sum += (a + 20)[(int)(n - 12)];
    }
    return sum;
}

static int overwrite(int *p) { return *p = 7; }

static int difference(int a, int b) { return a - b; }

int value_of_assignment(int a, int b) {
    return 100 * ((a = 3) + overwrite(&a)) + difference(b = 20, overwrite(&b));
}

// args: n=4611686018427387907 from=9223372036854775809 to=3
void sizes_that_wrap(int *x, const int *y, size_t n, size_t from, size_t to) {
    memset(x, 1, n * sizeof *x);
    memcpy(x + 10, y, (to - from) * sizeof *x);
}

// args: n=6 m=5 rows=3 at=2
void several_rows(int n, int m, int a[n][m], const int b[8][3], int rows, int at) {
    int cube[2][3][4] = {0};
    memset(a[0], 1, 2 * sizeof a[0]);
    memcpy(a[2], b[1], rows * m * sizeof(int));
    memcpy(&cube[0][at][1], &b[0][at], 13 * sizeof(int));
    memcpy(cube[0], b[at], at * sizeof(int));
    memcpy(a[5], &cube[1][0][3], m * sizeof(int));
    a[0][0] = cube[0][0][1] ^ cube[0][2][3];
}
