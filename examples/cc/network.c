// Trains a small neural network to imitate another, and prints the loss after each epoch.

#include <stdio.h>
#include <stdlib.h>

enum { LAYERS = 3, BATCH = 64 };

typedef struct {
    int inputs, outputs;
    float *weights, *gradients; // outputs × inputs
    float *values, *errors;     // BATCH × outputs
} Layer;

static float uniform(void) {
    static unsigned state = 1;
    state = state * 1664525 + 1013904223;
    return (state >> 8) / 8388608.0f - 1;
}

static float *numbers(int count, float scale) {
    float *x = malloc(count * sizeof *x);
    if (!x) exit(1);
    for (int i = 0; i < count; i++) x[i] = scale * uniform();
    return x;
}

static void create(Layer *net, int width) {
    for (int l = 0; l < LAYERS; l++) {
        int outputs = l < LAYERS - 1 ? width : 16, size = width * outputs;
        net[l] = (Layer){width, outputs, numbers(size, 0.15f), numbers(size, 0),
                         numbers(BATCH * outputs, 0), numbers(BATCH * outputs, 0)};
    }
}

static void forward(Layer *layer, const float *x) {
    for (int b = 0; b < BATCH; b++)
        for (int o = 0; o < layer->outputs; o++) {
            float sum = 0;
            for (int i = 0; i < layer->inputs; i++)
                sum += layer->weights[o * layer->inputs + i] * x[b * layer->inputs + i];
            layer->values[b * layer->outputs + o] = sum > 0 ? sum : 0.1f * sum;
        }
}

static void backward(Layer *layer, const float *x, float *errors_below) {
    int inputs = layer->inputs, outputs = layer->outputs;
    for (int k = 0; k < BATCH * outputs; k++) layer->errors[k] *= layer->values[k] > 0 ? 1 : 0.1f;
    for (int o = 0; o < outputs; o++)
        for (int i = 0; i < inputs; i++) {
            float sum = 0;
            for (int b = 0; b < BATCH; b++) sum += layer->errors[b * outputs + o] * x[b * inputs + i];
            layer->gradients[o * inputs + i] = sum;
        }
    if (errors_below)
        for (int b = 0; b < BATCH; b++)
            for (int i = 0; i < inputs; i++) {
                float sum = 0;
                for (int o = 0; o < outputs; o++)
                    sum += layer->errors[b * outputs + o] * layer->weights[o * inputs + i];
                errors_below[b * inputs + i] = sum;
            }
    for (int k = 0; k < outputs * inputs; k++) layer->weights[k] -= 0.0005f * layer->gradients[k];
}

static const float *predict(Layer *net, const float *x) {
    for (int l = 0; l < LAYERS; l++) forward(&net[l], l ? net[l - 1].values : x);
    return net[LAYERS - 1].values;
}

// The arguments are the width of the layers and the number of epochs.
int main(int argc, char **argv) {
    int width = argc > 1 ? atoi(argv[1]) : 200, epochs = argc > 2 ? atoi(argv[2]) : 5;
    Layer teacher[LAYERS], student[LAYERS], *last = &student[LAYERS - 1];
    create(teacher, width);
    create(student, width);
    for (int epoch = 1; epoch <= epochs; epoch++) {
        float loss = 0;
        for (int step = 0; step < 20; step++) {
            float *x = numbers(BATCH * width, 1);
            const float *wanted = predict(teacher, x), *found = predict(student, x);
            for (int k = 0; k < BATCH * last->outputs; k++) {
                last->errors[k] = found[k] - wanted[k];
                loss += last->errors[k] * last->errors[k];
            }
            for (int l = LAYERS - 1; l >= 0; l--)
                backward(&student[l], l ? student[l - 1].values : x, l ? student[l - 1].errors : NULL);
            free(x);
        }
        printf("epoch %d: loss %.9g\n", epoch, loss);
    }
    return 0;
}
