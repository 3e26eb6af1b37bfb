"""Functions as users of Numba write them. `define(jit)` decorates each one with `jit`."""

import math

import numpy as np


def define(jit):
    """Each function, with a maker of its arguments from a random generator."""

    @jit
    def saxpy(a, x, y):
        for i in range(len(x)):
            y[i] += a * x[i]

    @jit(fastmath=True)
    def dot(x, y):
        total = 0.0
        for i in range(len(x)):
            total += x[i] * y[i]
        return total

    @jit
    def argmax(x):
        best, at = x[0], 0
        for i in range(1, len(x)):
            if x[i] > best:
                best, at = x[i], i
        return at

    @jit
    def find(x, key):
        for i in range(len(x)):
            if x[i] == key:
                return i
        return -1

    @jit
    def count_lines(text):
        count = 0
        for byte in text:
            if byte == 10:
                count += 1
        return count

    @jit
    def positives(x):
        kept = np.empty_like(x)
        count = 0
        for i in range(len(x)):
            if x[i] > 0:
                kept[count] = x[i]
                count += 1
        return kept[:count]

    @jit
    def laplace(u):
        h, w = u.shape
        result = np.zeros_like(u)
        for i in range(1, h - 1):
            for j in range(1, w - 1):
                result[i, j] = u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j]
        return result

    @jit
    def convolve(x, taps):
        y = np.empty(len(x) - len(taps) + 1)
        for i in range(len(y)):
            total = 0.0
            for k in range(len(taps)):
                total += x[i + k] * taps[k]
            y[i] = total
        return y

    @jit
    def matmul(a, b, c):
        for i in range(a.shape[0]):
            for j in range(b.shape[1]):
                total = 0.0
                for k in range(a.shape[1]):
                    total += a[i, k] * b[k, j]
                c[i, j] = total

    @jit
    def distances(points, result):
        n, dimensions = points.shape
        for i in range(n):
            for j in range(n):
                total = 0.0
                for k in range(dimensions):
                    total += (points[i, k] - points[j, k]) ** 2
                result[i, j] = math.sqrt(total)

    @jit
    def mandelbrot(counts, limit):
        h, w = counts.shape
        for row in range(h):
            for column in range(w):
                cx, cy = -2.0 + 3.0 * column / w, -1.0 + 2.0 * row / h
                x = y = 0.0
                k = 0
                while k < limit and x * x + y * y < 4.0:
                    x, y = x * x - y * y + cx, 2.0 * x * y + cy
                    k += 1
                counts[row, column] = k

    @jit
    def sigmoid(x, y):
        for i in range(len(x)):
            y[i] = 1.0 / (1.0 + math.exp(-x[i]))

    @jit
    def grey(image, result):
        for i in range(image.shape[0]):
            for j in range(image.shape[1]):
                red, green, blue = image[i, j, 0], image[i, j, 1], image[i, j, 2]
                result[i, j] = (77 * red + 150 * green + 29 * blue) >> 8

    @jit
    def histogram(text):
        counts = np.zeros(256, np.int64)
        for i in range(len(text)):
            counts[text[i]] += 1
        return counts

    n = 20_000

    def singles(r):
        return r.standard_normal(n, np.float32)

    def octets(r, *shape):
        return r.integers(0, 256, shape, np.uint8)

    return [
        (saxpy, lambda r: (np.float32(1e-3), singles(r), singles(r))),
        (dot, lambda r: (r.random(n), r.random(n))),
        (argmax, lambda r: (singles(r),)),
        (find, lambda r: (np.arange(n, dtype=np.int32), n - 5)),
        (count_lines, lambda r: (octets(r, 5 * n),)),
        (positives, lambda r: (singles(r),)),
        (laplace, lambda r: (r.random((120, 120)),)),
        (convolve, lambda r: (r.random(n), r.random(16))),
        (matmul, lambda r: (r.random((96, 96)), r.random((96, 96)), np.zeros((96, 96)))),
        (distances, lambda r: (r.random((150, 8)), np.zeros((150, 150)))),
        (mandelbrot, lambda r: (np.zeros((64, 96), np.int32), 100)),
        (sigmoid, lambda r: (r.standard_normal(n), np.zeros(n))),
        (grey, lambda r: (octets(r, 128, 256, 3), octets(r, 128, 256))),
        (histogram, lambda r: (octets(r, 5 * n),)),
    ]
