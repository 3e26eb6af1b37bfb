// Functions for driver.c. A loop on a line that is marked `//~ left` must stay the compiler's, and every
// other outermost loop must be replaced.

#include <assert.h>
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FUNCTION(name, A, B, Q) static long name(A *a, B *b, Q *q, int n, int m)

static long bits(float x) { int word; memcpy(&word, &x, 4); return word; }

FUNCTION(product, float, float, float) {
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) {
            float sum = 0;
            for (int k = 0; k < n; k++) sum += a[i * n + k] * b[k * n + j];
            q[i * n + j] = sum;
        }
    return 0;
}

FUNCTION(product_of_no_columns, float, float, float) {
    for (int i = 0; i < n; i++)
        for (int k = 0; k < n; k++)
            for (int j = 0; j < m - 3; j++) q[i * n + j] += a[i * n + k] * b[k * n + j];
    return 0;
}

FUNCTION(triangle, double, double, double) {
    double (*x)[n + 1] = (void *)a, (*y)[n + 1] = (void *)q;
    for (int i = 0; i < n; i++)
        for (int j = 0; j <= i; j++)
            for (int k = 0; k < j; k++) y[i][j] += x[i][k] * x[j][k];
    return 0;
}

FUNCTION(rows_by_vector, float, float, float) {
    int i;
    for (i = 0; i < n; i++) {
        float sum = 0;
        for (int j = 0; j < n; j++) sum += a[i * n + j + n / m] * b[j];
        q[i] = sum;
    }
    return i;
}

FUNCTION(stencil_in_time, float, float, float) {
    for (int t = 0; t < m; t++) {
        for (int i = 1; i < n; i++)
            for (int j = 1; j < n; j++) q[i * 80 + j] = 0.25f * (a[i * 80 + j - 1] + a[i * 80 + j - 80]);
        for (int i = 1; i < n; i++)
            for (int j = 1; j < n; j++) a[i * 80 + j] = 0.25f * (q[i * 80 + j + 1] + q[i * 80 + j + 80]);
    }
    return 0;
}

FUNCTION(from_the_row_above, unsigned char, unsigned char, unsigned char) {
    for (int i = 0; i < n; i++) q[i] = a[i] - (a[i - 1] + a[i - n]) / 2;
    return 0;
}

FUNCTION(every_third, float, float, float) {
    for (int i = 0; i < n; i++) q[2 * i] = a[3 * i] + b[3 * i + 1];
    return 0;
}

FUNCTION(only_the_first_half, float, float, float) {
    for (int i = 0; i < n; i++) {
        q[i] = b[i] > 0 && i * i < n ? a[i] : 0;
    }
    return 0;
}

FUNCTION(stores_in_the_first_half, float, float, float) {
    for (int i = 0; i < n; i++)
        if (b[i] > 0 && i * i < n) q[i] += a[i];
    return 0;
}

FUNCTION(never_stores, float, float, float) {
    for (int i = 0; i < n; i++)
        if (a[i] > 1e9f) *q += b[i];
    return 0;
}

FUNCTION(optional, float, float, float) {
    for (int i = 0; i < n; i++) q[i] = b ? a[i] + b[i] : a[i];
    return 0;
}

FUNCTION(recurrence_under_a_condition, float, float, float) {
    for (int i = 1; i < n; i++)
        if (b[i] > 0 && i < n / 2) q[i] = q[i - 1] * a[i];
    return 0;
}

FUNCTION(search, signed char, int, int) {
    for (int i = 0; i < 1000; i++)
        if (a[i] < -120 + n) return i;
    return -1;
}

FUNCTION(largest, float, float, float) {
    float best = -1e9f;
    int at = -1;
    for (int i = 0; i < 3 * n; i++)
        if (a[i] > best) best = a[i], at = i;
    return at + bits(best);
}

FUNCTION(appends, float, float, float) {
    int count = 0;
    for (int i = 0; i < 3 * n; i++)
        if (a[i] > 0) q[count++] = a[i];
    return count;
}

FUNCTION(consumes, float, float, float) {
    int count = 0;
    for (int i = 0; i < 3 * n; i++)
        if (a[i] > 0) q[i] = b[count++];
    return count;
}

FUNCTION(clamped, float, float, float) {
    for (int i = 0; i < n; i++) q[i] = a[i > 0 ? i - 1 : 0] + a[i + 1 < n ? i + 1 : n - 1];
    return 0;
}

FUNCTION(short_table, unsigned char, int, int) {
    for (int i = 0; i < n; i++) q[i] = b[a[i] & (i < 0 ? 15 : 7)];
    return 0;
}

FUNCTION(between_pointers, short, short, short) {
    const short *p = a, *end = a + n;
    short *out = q;
    while (p < end) *out++ = *p++ >> 1;
    return (p - a) * 100 + (out - q);
}

struct Image { int width, height; float gain; float *pixels; long total; };

static void scale(struct Image *image, const float *weights) {
    for (int y = 0; y < image->height; y++)
        for (int x = 0; x < image->width; x++) image->pixels[y * image->width + x] *= image->gain * weights[x];
}

FUNCTION(through_a_struct, float, float, float) {
    struct Image image = {n, m, 1.5f, q, 0};
    scale(&image, a);
    return 0;
}

struct Count { int limit, total; };

FUNCTION(struct_that_stores_reach, int, struct Count, int) {
    b->limit = n;
    for (int i = 0; i < b->limit; i++) a[i] = n - 1;
    return b->limit;
}

FUNCTION(sum_in_a_struct, int, struct Count, int) {
    for (int i = 0; i < n; i++) b->total ^= a[i];
    return 0;
}

FUNCTION(struct_behind_a_condition, int, struct Count, int) {
    for (int i = 0; i < n; i++) //~ left
        if (a[i] == 12345) q[i] = b->limit;
    return 0;
}

static int counter, table[256];

FUNCTION(global_that_loads_reach, int, int, int) {
    int *values = n & 1 ? &counter : a, count = n & 1 ? 1 : n;
    counter = 1;
    for (int i = 0; i < count; i++) counter += 1, q[i] = values[i];
    return counter;
}

FUNCTION(lookup, unsigned char, int, int) {
    for (int i = 0; i < 256; i++) table[i] = i * m;
    for (int i = 0; i < n; i++) q[i] = table[a[i]];
    return 0;
}

FUNCTION(two_constant_tables, unsigned char, int, int) {
    static const int squares[64] = {0, 1, 4, 9, 16, 25, [63] = 7}, cubes[64] = {0, 1, 8, 27, [40] = 5};
    for (int i = 0; i < n; i++) q[i] = squares[a[i] & 63] - cubes[a[i] >> 2];
    return 0;
}

FUNCTION(leaves_three_ways, int, int, int) {
    for (int i = 0; i < 256; i++) table[i] = a[i] & 1023;
    int i;
    for (i = 0; i < 256; i++) {
        if (table[i] == n) return -i;
        if (table[i] == n + 1) goto found;
        if (table[i] > 5000) abort();
    }
    i = 1000;
    m++;
found:
    return i + m;
}

FUNCTION(stores_before_an_assertion, int, int, int) {
    for (int i = 0; i < n; i++) { //~ left
        assert(a[i] != 12345);
        q[i] = a[i];
    }
    return 0;
}

FUNCTION(roots, float, float, float) {
    errno = 0;
    for (int i = 0; i < n; i++) q[i] = sqrtf(a[i] + n / 4) >= 0;
    return errno;
}

FUNCTION(roots_that_only_seem_safe, float, float, float) {
    errno = 0;
    float square = 1;
    for (int i = 0; i < n; i++) {
        float sum = square + a[i] * a[i];
        q[i] = sqrtf(sum) >= 0;
        square = i == 30 ? -1e9f : sum;
    }
    return errno;
}

FUNCTION(array_of_its_own, float, float, float) {
    for (int t = 0; t < m; t++) { //~ left
        float row[n + 1];
        for (int i = 0; i < n; i++) row[i] = a[i] + q[i];
        for (int i = 0; i < n; i++) q[i] = row[n - 1 - i];
    }
    return 0;
}

FUNCTION(inexact_function, float, float, float) {
    for (int i = 0; i < n; i++) q[i] = expf(a[i]); //~ left
    return 0;
}

FUNCTION(rows_of_pointers, float, float, float) {
    float *rows[3] = {a, b, q};
    for (int r = 0; r < 2; r++)
        for (int i = 0; i < n; i++) rows[r + 1][i] -= rows[r][i];
    return 0;
}

static float **rows_of(float **rows, float *first, int n, int step, int odd) {
    for (int i = 0; i < n; i++) rows[i] = first + i * step + (i == odd); //~ left
    return rows;
}

FUNCTION(product_by_rows, float, float, float) {
    float *tables[3][80], **x = rows_of(tables[0], a, n, n + 2, 66), **y = rows_of(tables[1], b, n, n, -1);
    float **z = rows_of(tables[2], q, n, n == 7 ? 5 : n + 1, -1);
    for (int i = 0; i < n; i++) {
        float *row = z[i];
        for (int j = 0; j < n; j++)
            for (int k = 0; k < n; k++) row[j] += x[i][k] * y[k][j];
    }
    return 0;
}

FUNCTION(triangle_by_rows, float, float, float) {
    float *table[80], **x = rows_of(table, q, n, 70, -1);
    for (int k = 0; k < n; k++) {
        x[k][k] += 1;
        for (int i = k + 1; i < n; i++)
            for (int j = k + 1; j < n; j++) x[i][j] -= x[i][k] * 0.01f;
    }
    return 0;
}

// The pointers lie in `a`, and only a condition keeps the loop from reading one too many.
FUNCTION(rows_under_a_condition, long, float, float) {
    float **x = rows_of((float **)a, q, n, 70, -1);
    for (int i = 0; i < n; i++)
        for (int j = 0; j < n; j++) x[i][j] += i * i < (n - 1) * (n - 1) ? x[i + 1][j] : 1;
    return 0;
}

FUNCTION(rows_that_may_be_null, float, float, float) {
    float *x[3] = {a, b, q};
    for (int i = 0; i < 2; i++) //~ left
        for (int j = 0; j < n; j++) x[i][j] += x[2] ? 1 : 2;
    return 0;
}

struct Plane { float *pixels; int count; union { int whole; char parts[6]; } tag; };

FUNCTION(structs_with_pointers, float, struct Plane, float) {
    struct Plane planes[2] = {{a, n}, {q, n}};
    for (int c = 0; c < 2; c++) //~ left
        for (int i = 0; i < planes[c].count; i++) planes[c].pixels[i] *= 2;
    long sum = 0;
    for (int i = 0; i < n; i++) sum += b[i].count;
    return sum;
}

FUNCTION(unknown_subscripts, unsigned char, int, int) {
    for (int i = 0; i < n; i++) q[i] = b[a[i] + q[i - 1] % (m + 4)]; //~ left
    return 0;
}

FUNCTION(to_bytes, float, float, unsigned char) {
    for (int i = 0; i < n; i++) q[i] = (int)(a[i] * 100);
    return 0;
}
