// Loops that are right under the meaning that OpenMP or gcc gives their pragmas.

// args: n=96 bin=zeros w=ones
void array_reduction(const int *bin, const float *w, float *hist, int n) {
#pragma omp simd reduction(+ : hist[:4])
    for (int i = 0; i < n; i++) hist[bin[i]] += w[i];
}

// args: n=96 bin=zeros
void ordered_block(const int *bin, const float *w, float *hist, int n) {
#pragma omp simd
    for (int i = 0; i < n; i++) {
        float v = w[i] * w[i] / 3;
#pragma omp ordered simd
        hist[bin[i]] += v;
    }
}

static void add_atomically(float *cell, float v) {
#pragma omp atomic
    *cell += v;
}

// args: n=96 bin=zeros
void atomic_in_a_callee(const int *bin, const float *w, float *hist, int n) {
#pragma omp parallel for simd
    for (int i = 0; i < n; i++) add_atomically(&hist[bin[i]], w[i] * w[i] / 3);
}

// args: n=96 bin=zeros
void private_array(const int *bin, const float *w, float *y, int n) {
    float t[4] = {0};
#pragma omp simd private(t)
    for (int i = 0; i < n; i++) {
        t[bin[i]] = w[i] / 3;
        y[i] = t[bin[i] & 3] * 2;
    }
}

// args: k=1 n=100
void simd_if(float *a, int k, int n) {
#pragma omp simd if (k >= 64)
    for (int i = 0; i < n; i++) a[i + k] = a[i] + 1;
}

// args: n=96 bin=zeros
void unknown_clause(const int *bin, const float *w, float *hist, int n) {
#pragma omp simd of_a_later_standard(hist)
    for (int i = 0; i < n; i++) hist[bin[i]] += w[i] * w[i] / 3;
}

// Lanes keep a dependence that points forwards, so the promise allows one.
// args: n=96 k=1
void forwards(float *a, float *b, const float *w, int k, int n) {
#pragma GCC ivdep
    for (int i = 0; i < n; i++) {
        a[2 * i + 2 * k] = w[i] / 3;
        b[i] = a[2 * i];
        a[2 * i + 1] = b[i];
    }
}

// args: n=96 to=perm
float plain_clauses(const int *to, const float *w, float *y, int n) {
    float t = 0;
    int j = 0;
#pragma omp parallel for simd lastprivate(t), linear(j : 2) simdlen(8) schedule(static)
    for (int i = 0; i < n; i++) { //~ vectorized
        t = w[j] * w[j] / 3;
        y[to[i]] = y[to[i]] / t;
        j += 2;
    }
    return t;
}
