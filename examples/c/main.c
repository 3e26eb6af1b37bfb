/* Calls the kernels of kernels.loop. This file is both C and C++. */
#include <inttypes.h>
#include <stdio.h>

#include "kernels.h"

enum { SENSORS = 2, READINGS = 1000 };

static Reading readings[READINGS];

int main(void) {
    const float gain[SENSORS] = {2.0f, 0.5f};
    for (int i = 0; i < READINGS; i++) {
        readings[i].sensor = (uint16_t)(i % SENSORS);
        readings[i].valid = i % 10 != 0;
        readings[i].value = 4.0f;
    }

    /* The parameters come first, then the sizes, then a pointer for each result. */
    float sum;
    int64_t count;
    int32_t status = calibrate(gain, readings, SENSORS, READINGS);
    if (status == STRIPMINE_OK) status = total(readings, READINGS, &sum, &count);
    if (status != STRIPMINE_OK) {
        fprintf(stderr, "error: %s\n", stripmine_status_name(status));
        return 1;
    }
    printf("%" PRId64 " valid readings add up to %g\n", count, sum);

    /* A subscript that is out of bounds is an error code, never a crash. */
    readings[500].sensor = 7;
    status = calibrate(gain, readings, SENSORS, READINGS);
    printf("with an unknown sensor: %s\n", stripmine_status_name(status));
    return 0;
}
