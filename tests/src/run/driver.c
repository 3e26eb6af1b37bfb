/* Calls the kernels of an object as its input says, and writes what became of each call. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#endif

typedef int8_t i8_t;
typedef int16_t i16_t;
typedef int32_t i32_t;
typedef int64_t i64_t;
typedef uint8_t u8_t;
typedef uint16_t u16_t;
typedef uint32_t u32_t;
typedef uint64_t u64_t;
typedef float f32_t;
typedef double f64_t;
typedef _Bool bool_t;

typedef union {
    i8_t i8_value;
    i16_t i16_value;
    i32_t i32_value;
    i64_t i64_value;
    u8_t u8_value;
    u16_t u16_value;
    u32_t u32_value;
    u64_t u64_value;
    f32_t f32_value;
    f64_t f64_value;
    bool_t bool_value;
} Slot;

static int32_t dispatch(uint64_t kernel, const Slot *slots, Slot *results, char *memory) {
    switch (kernel) {
        /* CALLS */
    }
    abort();
}

int main(void) {
#ifdef _WIN32
    _setmode(_fileno(stdin), _O_BINARY);
    _setmode(_fileno(stdout), _O_BINARY);
#endif
    struct {
        uint64_t kernel, slots, results, bytes;
    } call;
    while (fread(&call, sizeof call, 1, stdin) == 1) {
        Slot *slots = calloc(call.slots + call.results + 1, sizeof(Slot));
        Slot *results = slots + call.slots;
        char *memory = malloc(call.bytes + 1);
        if (fread(slots, sizeof(Slot), call.slots, stdin) != call.slots) return 1;
        if (fread(memory, 1, call.bytes, stdin) != call.bytes) return 1;

        int64_t status = dispatch(call.kernel, slots, results, memory);

        fwrite(&status, sizeof status, 1, stdout);
        fwrite(results, sizeof(Slot), call.results, stdout);
        fwrite(memory, 1, call.bytes, stdout);
        fflush(stdout);
        free(memory);
        free(slots);
    }
    return 0;
}
