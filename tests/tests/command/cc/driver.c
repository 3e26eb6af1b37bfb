// Calls each function as the launcher has built it and as the compiler has without optimizing, and
// compares what they return and leave in memory.
//
// Each of the three arrays gets only as much memory as the reference needs, which bisection finds. Next
// to that is a page that cannot be read, or one that cannot be written.

#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

typedef long Function(void *a, void *b, void *q, int n, int m);
extern const struct Entry { const char *name; Function *call; int alignments[3]; } reference[], subject[];

enum { ARRAYS = 3, HALF = 1 << 17, REACH = HALF / 2, SIZE = 2 * HALF };

// A fence covers one half of the array's region, and is `distance` bytes from where the pointer points.
struct Layout { int fenced, is_above, protection, distance; int overlap, is_null; };

static unsigned char *regions[ARRAYS], pattern[ARRAYS][2 * SIZE], expected[ARRAYS][SIZE];
static sigjmp_buf on_fault;

static void fault(int signal) { siglongjmp(on_fault, signal); }

// Gives 0 if the call faults.
static int run(Function *function, struct Layout layout, int n, int m, long *result) {
    void *pointers[ARRAYS];
    for (int k = 0; k < ARRAYS; k++) {
        int at = HALF + (k != layout.fenced ? 0 : layout.is_above ? -layout.distance : layout.distance);
        memcpy(regions[k], pattern[k] + SIZE - at, SIZE);
        pointers[k] = regions[k] + at;
    }
    if (layout.overlap) pointers[1] = (char *)pointers[0] + 8 * (layout.overlap - 4);
    if (layout.is_null) pointers[layout.fenced] = NULL;
    unsigned char *fence = layout.fenced < 0 ? NULL : regions[layout.fenced] + layout.is_above * HALF;
    if (fence) mprotect(fence, HALF, layout.protection);
    int has_faulted = sigsetjmp(on_fault, 1);
    if (!has_faulted) *result = function(pointers[0], pointers[1], pointers[2], n, m);
    if (fence) mprotect(fence, HALF, PROT_READ | PROT_WRITE);
    return !has_faulted;
}

static int agrees(int at, struct Layout layout, int n, int m) {
    long right, found;
    if (!run(reference[at].call, layout, n, m, &right)) return 1;
    for (int k = 0; k < ARRAYS; k++) memcpy(expected[k], regions[k], SIZE);
    const char *problem = !run(subject[at].call, layout, n, m, &found) ? "faults" : found != right ? "returns another value" : NULL;
    for (int k = 0; k < ARRAYS && !problem; k++)
        if (memcmp(expected[k], regions[k], SIZE)) problem = "leaves other memory";
    if (problem)
        printf("%s %s: n=%d m=%d fenced=%d above=%d protection=%d distance=%d overlap=%d null=%d\n",
               subject[at].name, problem, n, m, layout.fenced, layout.is_above, layout.protection,
               layout.distance, layout.overlap, layout.is_null);
    return !problem;
}

static struct Layout tightest(int at, struct Layout layout, int n, int m) {
    int low = -REACH, high = REACH;
    while (low < high) {
        long result;
        layout.distance = low + (high - low) / 2;
        if (run(reference[at].call, layout, n, m, &result)) high = layout.distance;
        else low = layout.distance + 1;
    }
    // Even the reference may load only a part of a number.
    int alignment = reference[at].alignments[layout.fenced];
    layout.distance = (high + alignment - 1) & -alignment;
    return layout;
}

static int check(int at, int n, int m) {
    int is_right = 1;
    for (int overlap = 0; overlap < 8; overlap++)
        is_right = is_right && agrees(at, (struct Layout){.fenced = -1, .overlap = overlap}, n, m);
    for (int k = 0; k < ARRAYS; k++) {
        is_right = is_right && agrees(at, (struct Layout){.fenced = k, .protection = PROT_READ | PROT_WRITE, .is_null = 1}, n, m);
        for (int side = 0; side < 4; side++) {
            struct Layout layout = {k, side & 1, side & 2 ? PROT_READ : PROT_NONE};
            is_right = is_right && agrees(at, tightest(at, layout, n, m), n, m);
        }
    }
    return is_right;
}

// The arguments are the values of `n`.
int main(int count, char **arguments) {
    signal(SIGSEGV, fault), signal(SIGBUS, fault), signal(SIGILL, fault), signal(SIGTRAP, fault);
    for (int k = 0; k < ARRAYS; k++) {
        regions[k] = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        // As floats and as doubles these are ordinary numbers of either sign.
        for (int at = 0; at < 2 * SIZE; at++)
            pattern[k][at] = at % 4 < 3 ? rand() >> 8 : "\x3f\x40\xbf\xc0"[rand() >> 8 & 3];
    }
    int failures = 0;
    for (int at = 0; reference[at].name; at++) {
        int is_right = 1;
        for (int k = 1; k < count; k++) is_right = is_right && check(at, atoi(arguments[k]), 3);
        failures += !is_right;
    }
    return failures > 0;
}
