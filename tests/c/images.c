// Image, audio and text processing: bytes, pointers that move, small helpers and structs.
#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef unsigned char u8;
typedef struct { u8 r, g, b, a; } Pixel;
struct __attribute__((packed)) Sample { uint8_t channel; int32_t value; uint16_t flags[2]; };
#pragma pack(push, 1)
typedef struct Header { char tag; double scale; } Header;
#pragma pack(pop)
typedef struct { int width, height, stride; u8 *pixels; } Image;
typedef enum { KEEP, INVERT, HALVE = 4, CLEAR } Mode;

#define CLAMP(x, lo, hi) ((x) < (lo) ? (lo) : (x) > (hi) ? (hi) : (x))
#define SWAP(a, b) do { __typeof__(a) t_ = (a); (a) = (b); (b) = t_; } while (0)
#define MAX(a, b) ({ __typeof__(a) a_ = (a); __typeof__(b) b_ = (b); a_ > b_ ? a_ : b_; })

static inline u8 saturate(int v)
{
    if (v < 0) return 0;
    if (v > 255) return 255;
    return (u8)v;
}

static inline int at(int x, int y, int width) { return y * width + x; }

// args: n=150 amount=70
void brighten(u8 *dst, const u8 *src, size_t n, int amount)
{
    for (size_t i = 0; i < n; i++) //~ vectorized
        dst[i] = saturate(src[i] + amount);
}

// args: count=66
void to_gray(const uint8_t *rgb, uint8_t *gray, unsigned count)
{
    while (count--) { //~ vectorized
        unsigned r = *rgb++, g = *rgb++, b = *rgb++;
        *gray++ = (uint8_t)((77 * r + 150 * g + 29 * b + 128) >> 8);
    }
}

// args: w=37 h=5
void edges(const u8 *in, u8 *out, int w, int h)
{
    const int gx[3][3] = {{-1, 0, 1}, {-2, 0, 2}, {-1, 0, 1}};
    int gy[3][3] = {-1, -2, -1, [2] = {1, 2, 1}};
    for (int y = 1; y < h - 1; y++)
        for (int x = 1; x < w - 1; x++) {
            int sx = 0, sy = 0;
            for (int dy = -1; dy <= 1; dy++)
                for (int dx = -1; dx <= 1; dx++) {
                    int p = in[at(x + dx, y + dy, w)];
                    sx += gx[dy + 1][dx + 1] * p;
                    sy += gy[dy + 1][dx + 1] * p;
                }
            out[at(x, y, w)] = CLAMP(abs(sx) + abs(sy), 0, 255);
        }
}

// args: w=37 h=5 radius=2
void clamped_blur(const float *in, float *out, int w, int h, int radius)
{
    for (int y = 0; y < h; ++y) {
        const float *row = &in[y * w];
        for (int x = 0; x < w; ++x) {
            float sum = 0;
            for (int k = -radius; k <= radius; ++k) {
                int xx = x + k;
                if (xx < 0) xx = 0;
                else if (xx >= w) xx = w - 1;
                sum += row[xx];
            }
            int idx = y * w + x;
            out[idx] = sum / (2 * radius + 1);
        }
    }
}

// args: w=20 h=9
void unsigned_border_test(const short *in, int *out, int w, int h)
{
    for (int y = 0; y < h; y++)
        for (int x = 0; x < w; x++)
            for (int d = -2; d < 3; d++)
                if ((unsigned)(x + d) < (unsigned)w)
                    out[y * w + x] += in[y * w + x + d];
}

// args: width=33 height=4 pitch=40
void average_rows(u8 *dst, const u8 *a, const u8 *b, int width, int height, ptrdiff_t pitch)
{
    for (int y = 0; y < height; y++) {
        for (int x = 0; x < width; x++) //~ vectorized
            dst[x] = (a[x] + b[x] + 1) >> 1;
        dst += pitch;
        a += pitch, b += pitch;
    }
}

// args: w=35 h=5
void bumped_across_rows(const uint16_t *src, uint16_t *dst, int w, int h)
{
    for (int y = h; y > 0; --y) {
        const uint16_t *end = src + w;
        while (src != end) //~ vectorized
            *dst++ = *src++ >> y;
    }
}

// args: n=70
void premultiply(Pixel *p, int n)
{
    for (Pixel *end = p + n; p < end; ++p) {
        Pixel q = *p;
        q.r = q.r * q.a / 255;
        q.g = q.g * q.a / 255;
        *p = (Pixel){.r = q.g, .g = q.r, q.b, 255};
    }
}

// args: n=45
long packed_records(struct Sample *s, const Header *header, int n)
{
    long total = header->tag + sizeof(struct Sample) * sizeof *header;
    for (int i = 0; i < n; i++) {
        total += s[i].value >> (s[i].channel & 7);
        s[i].flags[i & 1] ^= 0x8001;
    }
    return total;
}

static void invert_image(const Image *image)
{
    for (int y = 0; y < image->height; y++) {
        u8 *row = image->pixels + y * image->stride;
        for (int x = 0; x < image->width; x++) //~ vectorized
            row[x] = ~row[x];
    }
}

// args: width=37 height=4
void through_a_descriptor(u8 *pixels, int width, int height)
{
    Image image = {width, height, width + 3, pixels};
    invert_image(&image);
}

// args: n=190 bins_len=256
void histogram(const u8 *data, int n, uint32_t *bins)
{
    memset(bins, 0, 256 * sizeof(*bins));
    for (int i = 0; i < n; i++)
        ++bins[data[i]];
}

// args: n=100
void equalize(u8 *data, int n)
{
    int counts[256] = {0};
    u8 table[256];
    for (int i = 0; i < n; i++) counts[data[i]]++;
    for (int v = 0, seen = 0; v < 256; v++) table[v] = (seen += counts[v]) * 255 / n;
    for (int i = 0; i < n; i++) data[i] = table[data[i]];
}

// args: n=77 mode=random:0:7
int apply_modes(u8 *p, const int *mode, int n)
{
    int cleared = 0;
    for (int i = 0; i < n; i++) {
        switch ((Mode)mode[i]) {
        case KEEP:
            continue;
        case INVERT:
            p[i] = 255 - p[i];
            /* fall through */
        case HALVE:
            p[i] /= 2;
            break;
        default:
            if (p[i] & 1) break;
            __attribute__((fallthrough));
        case CLEAR:
        case 6:
            p[i] = 0;
            cleared++;
        }
        p[i] ^= 3;
    }
    return cleared;
}

// args: n=41
void reverse(int16_t *p, int n)
{
    for (int i = 0, j = n - 1; i < j; i++, j--)
        SWAP(p[i], p[j]);
}

// args: n=90
void mix(int16_t *out, const int16_t *a, const int16_t *b, int n)
{
    do { //~ vectorized
        int32_t v = *a++ + *b++;
        *out++ = v > SHRT_MAX ? SHRT_MAX : v < SHRT_MIN ? SHRT_MIN : v;
    } while (--n);
}

// args: n=123
int peak(const int16_t *x, int n)
{
    int best = 0;
    for (int i = 0; i != n; ++i) //~ vectorized
        best = MAX(best, abs(x[i]));
    return best;
}

// args: n=60
void to_hex(char *out, const void *data, size_t n)
{
    const unsigned char *bytes = data;
    for (size_t i = 0; i < n; i++) {
        *out++ = "0123456789abcdef"[bytes[i] >> 4];
        *out++ = "0123456789abcdef"[bytes[i] & 15];
    }
    *out = '\0';
}

// args: s=random:0:30
size_t length(const char *s)
{
    const char *p = s;
    while (*p) p++;
    return p - s;
}

// args: src=random:0:30
void copy_string(char *dst, const char *src)
{
    while ((*dst++ = *src++) != '\0')
        ;
}

// args: a=random:1:3 b=random:1:3 n=18446744073709551615
int compare_at_most(const char *a, const char *b, size_t n)
{
    for (; n > 0; n--, a++, b++)
        if (*a != *b) return *a - *b;
    return 0;
}

// args: n=180
uint32_t checksum(const uint8_t *data, size_t n)
{
    uint32_t crc = 0xFFFFFFFFu;
    while (n-- > 0) {
        crc ^= *data++;
        for (uint8_t bit = 0; bit < 8; bit++)
            crc = (crc >> 1) ^ (0xEDB88320 & -(crc & 1));
    }
    return ~crc;
}

// args: n=40
float misaligned_view(char *blob, int n)
{
    float *f = (float *)(blob + 1);
    uint16_t *h = (uint16_t *)blob;
    float last = 0;
    for (int i = 0; i < n; i++)
        f[i] = last = (float)i / 8;
    return last + f[3] + h[5];
}

// args: n=20
uint64_t portable_view(const u8 *bytes, u8 *copy, int n)
{
    uint64_t sum = 0;
    for (int i = 0; i < n; i++) {
        uint64_t word;
        memcpy(&word, bytes + 3 + 8 * i, sizeof word);
        sum += __builtin_bswap64(word) + __builtin_popcountll(word);
    }
    memcpy(copy + 1, bytes, n);
    return sum;
}

// args: n=99 text=random:28:40
int count_words(const char *text, int n)
{
    bool inside = false;
    int words = 0;
    for (int i = 0; i < n; i++) {
        bool letter = text[i] != ' ' && !(text[i] == '\t' || text[i] == '\x1e');
        words += letter & !inside;
        inside = letter;
    }
    return words;
}

// args: n=95 in=random:0:3
int run_lengths(const u8 *in, int n, u8 *out)
{
    int i = 0, o = 0;
    while (i < n) {
        u8 run = 1, value = in[i++];
        while (i < n && in[i] == value) run++, i++;
        out[o++] = run;
        out[o++] = value;
    }
    return o;
}
