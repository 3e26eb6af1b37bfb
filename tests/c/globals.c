/* Loops over global arrays, written as tests of vectorizers write them. */
#include <math.h>

#define LENGTH 200
#define SIDE 24
typedef float real_t;

__attribute__((aligned(64))) real_t a[LENGTH], b[LENGTH], c[LENGTH], d[LENGTH];
real_t aa[SIDE][SIDE], bb[SIDE][SIDE] __attribute__((aligned(64)));
int indices[LENGTH];
static long calls;
real_t gain;
static const real_t weights[] = {0.25f, 0.5f, 1.f / 4};
const int OFFSET = 3;

void with_gotos(void)
{
    for (int i = 0; i < LENGTH - 1; i++) {
        if (a[i] > (real_t)0.) {
            goto positive;
        }
        b[i] = -b[i] + d[i] * gain;
        goto join;
positive:
        c[i] = -c[i] + d[i] * gain;
join:
        a[i] = b[i] + c[i] * d[i];
    }
}

// args: indices=random:0:6
void switch_and_goto(void)
{
    for (int i = 0; i < LENGTH; i++) {
        switch (indices[i]) {
            case 1: goto one;
            case 2: goto two;
            case 3: goto three;
        }
one:
        a[i] += b[i] * b[i];
        goto next;
two:
        a[i] += c[i] * c[i];
        goto next;
three:
        a[i] += d[i] * d[i];
next:
        ;
    }
}

void secondary_induction(void)
{
    int j = -1;
    for (int i = 0; i < LENGTH / 2; i++) { //~ vectorized
        j++;
        a[j] = b[i] + d[i];
        j++;
        a[j] = b[i] * d[i];
    }
}

int packing(void)
{
    int j = -1;
    for (int i = 0; i < LENGTH; i++) {
        if (b[i] > (real_t)0.) {
            j++;
            a[j] = b[i];
        }
    }
    return j;
}

void wrap_around(void)
{
    int im1 = LENGTH - 1;
    for (int i = 0; i < LENGTH; i++) {
        a[i] = (b[i] + b[im1]) * (real_t).5;
        im1 = i;
    }
}

void backwards(void)
{
    for (int i = LENGTH - 2; i >= 0; i--) //~ vectorized
        a[i + 1] = a[i] + b[i];
}

// args: stride=3
void run_time_stride(int stride)
{
    for (int i = OFFSET; i < LENGTH; i += stride)
        a[i] += b[i - OFFSET];
}

real_t search(real_t threshold)
{
    int index = -2;
    real_t value = -1.;
    for (int i = 0; i < LENGTH; i++) {
        if (a[i] > threshold) {
            index = i;
            value = a[i];
            goto found;
        }
    }
found:
    return value + (real_t)index;
}

real_t largest_and_where(void)
{
    real_t max = aa[0][0];
    int x = 0, y = 0;
    for (int i = 0; i < SIDE; i++)
        for (int j = 0; j < SIDE; j++)
            if (aa[i][j] > max) {
                max = aa[i][j];
                x = i;
                y = j;
            }
    return max + x + 100 * y;
}

// args: indices=perm
void gather_and_scatter(void)
{
    int *restrict ip = indices;
    for (int i = 0; i < LENGTH; i++)
        a[ip[i]] = b[ip[LENGTH - 1 - i]] + c[i / 2];
}

void bumped_globals(void)
{
    real_t *A = a, *B = b, *C = c;
    for (int i = 0; i < LENGTH; i++) { //~ vectorized
        *A = *B + *C;
        A++;
        B++;
        C++;
    }
}

static void add_element(real_t *to, real_t from[LENGTH], int i) { to[i] += from[i]; calls++; }

void inlined_subroutine(void)
{
    for (int i = 0; i < LENGTH; i++)
        add_element(a, b, i);
}

void column_order(void)
{
    real_t t;
    for (int i = 0; i < SIDE; ++i)
        for (int j = 1; j < SIDE; j++) {
            t = aa[j - 1][i] + bb[j][i];
            aa[j][i] = t * t;
        }
}

void constant_table(void)
{
    for (unsigned i = 1; i + 1 < LENGTH; i++) {
        real_t sum = 0;
        for (unsigned k = 0; k < sizeof weights / sizeof weights[0]; k++)
            sum += weights[k] * b[i + k - 1];
        a[i] = sum;
    }
}

// args: distance=40
void promised_independent(int distance)
{
#pragma GCC ivdep
    for (int i = 0; i < distance; i++) //~ vectorized
        a[i + distance] = a[i] * 2;
#pragma GCC unroll 4
    for (int i = 0; i < LENGTH; i++)
        b[i] = fabsf(a[i]);
}

struct { short count; float weight; } tallies[20];
struct { double weight; char count; } summaries[20];

void structs_without_names(void)
{
    for (int i = 0; i < 20; i++) {
        summaries[i].weight += tallies[i].weight;
        summaries[i].count = tallies[i].count;
    }
}
