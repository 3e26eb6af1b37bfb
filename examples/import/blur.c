// A box blur, and a program around it. `stripmine explain examples/import/blur.c` takes it as it is.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#ifndef RADIUS
#define RADIUS 1
#endif

// args: w=640 h=480 src_len=307200 dst_len=307200 src=random dst=zeros
void blur_rows(const uint8_t *src, uint8_t *dst, int w, int h)
{
    for (int y = 0; y < h; y++) {
        const uint8_t *row = src + y * w;
        for (int x = RADIUS; x < w - RADIUS; x++) {
            int sum = 0;
            for (int k = -RADIUS; k <= RADIUS; k++)
                sum += row[x + k];
            dst[y * w + x] = sum / (2 * RADIUS + 1);
        }
    }
}

int main(void)
{
    int w = 640, h = 480;
    uint8_t *src = malloc(w * h), *dst = calloc(w, h);
    for (int i = 0; i < w * h; i++)
        src[i] = rand();

    blur_rows(src, dst, w, h);

    long total = 0;
    for (const uint8_t *p = dst; p < dst + w * h; p++)
        total += *p;
    printf("%ld\n", total);
    return 0;
}
