/* Dense linear algebra and stencils, written as benchmark suites write them: C89 declarations,
   types and extents from macros, and `#pragma scop` around the loops. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifndef ROWS
#define ROWS 21
#endif
#define COLS 37
#define REAL double
#define MATRIX(name, rows, cols) name[rows + 0][cols + 0]
#define LITERAL(x) x
#define larger(a, b) ((a) >= (b) ? (a) : (b))

// args: ni=21 nj=37 nk=19
void scaled_product(int ni, int nj, int nk, REAL alpha, REAL beta, REAL MATRIX(C, ROWS, COLS),
                    REAL MATRIX(A, ROWS, 19), REAL MATRIX(B, 19, COLS))
{
  int i, j, k;
#pragma scop
  for (i = 0; i < ni; i++) {
    for (j = 0; j < nj; j++) //~ vectorized
      C[i][j] *= beta;
    for (k = 0; k < nk; k++) {
      for (j = 0; j < nj; j++) //~ vectorized
        C[i][j] += alpha * A[i][k] * B[k][j];
    }
  }
#pragma endscop
}

// args: n=19 m=35
void rank_update(int n, int m, double C[n][n], double A[n][m])
{
  for (int i = 0; i < n; i++)
    for (int k = 0; k < m; k++)
      for (int j = 0; j <= i; j++)
        C[i][j] += A[i][k] * A[j][k];
}

// args: n=21
static void factor(int n, REAL MATRIX(A, ROWS, ROWS))
{
  int i, j, k;
  for (i = 0; i < n; i++) {
    for (j = 0; j < i; j++) {
      for (k = 0; k < j; k++)
        A[i][j] -= A[i][k] * A[j][k];
      A[i][j] /= A[j][j];
    }
    for (k = 0; k < i; k++)
      A[i][i] += A[i][k] * A[i][k];
    A[i][i] = sqrt(fabs(A[i][i]));
  }
}

// args: n=17
void back_substitute(int n, double U[n][n], double b[n], double x[n])
{
  int i, j;
  double w;
  for (i = n - 1; i >= 0; i--) {
    w = b[i];
    for (j = i + 1; j < n; j++)
      w -= U[i][j] * x[j];
    x[i] = w / U[i][i];
  }
}

// args: steps=3 n=37
void relax(int steps, int n, REAL MATRIX(A, COLS, COLS), REAL MATRIX(B, COLS, COLS))
{
  int t, i, j;
  for (t = 1; t <= steps; t++) {
    for (i = 1; i < n - 1; i++)
      for (j = 1; j < n - 1; j++) //~ vectorized
        B[i][j] = LITERAL(0.2) * (A[i][j] + A[i][j-1] + A[i][1+j] + A[1+i][j] + A[i-1][j]);
    for (i = 1; i <= n - 2; i++)
      for (j = 1; j <= n - 2; j++) //~ vectorized
        A[i][j] = LITERAL(0.2) * (B[i][j] + B[i][j-1] + B[i][1+j] + B[1+i][j] + B[i-1][j]);
  }
}

// args: n=37
void recursion(int n, REAL r[COLS], REAL y[COLS])
{
  REAL z[COLS];
  REAL alpha, beta, sum;
  int i, k;
  y[0] = -r[0];
  beta = 1.0;
  alpha = -r[0];
  for (k = 1; k < n; k++) {
    beta = (1 - alpha * alpha) * beta;
    sum = 0.0;
    for (i = 0; i < k; i++)
      sum += r[k - i - 1] * y[i];
    alpha = -(r[k] + sum) / beta;
    for (i = 0; i < k; i++)
      z[i] = y[i] + alpha * y[k - i - 1];
    for (i = 0; i < k; i++)
      y[i] = z[i];
    y[k] = alpha;
  }
}

typedef char base;
#define pairs(a, b) (((a) + (b)) == 3 ? 1 : 0)

// args: n=21 seq=random:0:4 table=zeros
void fold_sequence(int n, base seq[ROWS], int MATRIX(table, ROWS, ROWS))
{
  int i, j, k;
  for (i = n - 1; i >= 0; i--) {
    for (j = i + 1; j < n; j++) {
      if (j - 1 >= 0)
        table[i][j] = larger(table[i][j], table[i][j - 1]);
      if (j - 1 >= 0 && i + 1 < n) {
        if (i < j - 1)
          table[i][j] = larger(table[i][j], table[i + 1][j - 1] + pairs(seq[i], seq[j]));
        else
          table[i][j] = larger(table[i][j], table[i + 1][j - 1]);
      }
      for (k = i + 1; k < j; k++)
        table[i][j] = larger(table[i][j], table[i][k] + table[k + 1][j]);
    }
  }
}

// args: n=37 path=random:1:100
void shortest_paths(int n, int path[n][n])
{
  for (int k = 0; k < n; k++)
    for (int i = 0; i < n; i++)
      for (int j = 0; j < n; j++)
        path[i][j] = path[i][j] < path[i][k] + path[k][j] ? path[i][j] : path[i][k] + path[k][j];
}

// args: n=21 m=37
void initialize(int n, int m, REAL *alpha, REAL MATRIX(A, ROWS, COLS))
{
  int i, j;
  *alpha = 1.5;
  for (i = 0; i < n; i++)
    for (j = 0; j < m; j++)
      A[i][j] = (REAL) ((i * j + 1) % n) / (5 * m);
}

// args: m=9 n=35 k=11 a_len=99 b_len=385 c_len=315
void flat_product(int m, int n, int k, const float *a, const float *b, float *c)
{
  for (int i = 0; i < m; i++)
    for (int j = 0; j < n; j++) {
      float sum = 0.0f;
      for (int p = 0; p < k; p++)
        sum += a[i * k + p] * b[p * n + j];
      c[i * n + j] = sum;
    }
}

#define MIN(a, b) ((a) < (b) ? (a) : (b))

// args: n=37 in_len=1369 out_len=1369
void blocked_transpose(size_t n, const double *restrict in, double *restrict out)
{
  enum { BLOCK = 8 };
  for (size_t ii = 0; ii < n; ii += BLOCK)
    for (size_t jj = 0; jj < n; jj += BLOCK)
      for (size_t i = ii; i < MIN(ii + BLOCK, n); ++i)
        for (size_t j = jj; j < jj + BLOCK && j < n; ++j)
          out[j * n + i] = in[i * n + j];
}

// args: rows=7 cols=33 data_len=231
void through_a_cast(int rows, int cols, float *data)
{
  float (*m)[cols] = (float (*)[cols]) data;
  for (int i = 1; i < rows; i++)
    for (int j = 0; j < cols; j++) //~ vectorized
      m[i][j] += m[i - 1][j];
}

// args: m_len=5
double all_elements(double (*m)[4], double square[3][3])
{
  double total = 0, *p = &square[0][0];
  for (int i = 0; i < 9; i++)
    total += p[i];
  for (double *q = (double *) m; q != (double *) (m + 5); q++)
    total -= *q;
  return total;
}

// args: n=6 m=35
void row_pointers(int n, int m, double a[n][m], double sums[n])
{
  for (int i = 0; i < n; i++) {
    const double *p = a[i], *end = a[i] + m;
    double sum = 0;
    while (p < end)
      sum += *p++;
    sums[i] = sum;
  }
}

// args: n=9 start_len=10 start=sorted:0:40 column_len=40 column=random:0:9 value_len=40 x_len=9 y_len=9
void sparse_product(int n, const int *start, const int *column, const double *value,
                    const double *x, double *y)
{
  for (int i = 0; i < n; ++i) {
    y[i] = 0.0;
    for (int k = start[i]; k < start[i + 1]; ++k)
      y[i] += value[k] * x[column[k]];
  }
}

// args: n=30
void tridiagonal(int n, const double *a, const double *b, const double *c, double *d)
{
  double scratch[n];
  scratch[0] = c[0] / b[0];
  d[0] /= b[0];
  for (int i = 1; i < n; i++) {
    const double m = 1.0 / (b[i] - a[i] * scratch[i - 1]);
    scratch[i] = c[i] * m;
    d[i] = (d[i] - a[i] * d[i - 1]) * m;
  }
  for (int i = n - 1; i-- > 0;)
    d[i] -= scratch[i] * d[i + 1];
}

// args: n=50 incx=2 incy=1
void old_axpy(n, da, dx, incx, dy, incy)
int n, incx, incy;
double da, *dx, *dy;
{
  register int i, ix, iy;
  if (n <= 0) return;
  if (da == 0.0) return;
  ix = iy = 0;
  for (i = 0; i < n; i++) {
    dy[iy] = dy[iy] + da * dx[ix];
    ix += incx;
    iy += incy;
  }
}

// args: n=103
float unrolled_dot(int n, const float *x, const float *y)
{
  float s0 = 0, s1 = 0;
  int i;
  for (i = 0; i + 2 <= n; i += 2) {
    s0 += x[i] * y[i];
    s1 += x[i + 1] * y[i + 1];
  }
  for (; i < n; i++)
    s0 += x[i] * y[i];
  return s0 + s1;
}
