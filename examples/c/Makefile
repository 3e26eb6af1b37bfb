# `make run` builds kernels.loop into a C program, and runs it.
STRIPMINE ?= stripmine
CFLAGS ?= -O2 -Wall -Wextra

readings: main.c kernels.h kernels.o
	$(CC) $(CFLAGS) main.c kernels.o -lm -o $@

%.o: %.loop
	$(STRIPMINE) compile $< --emit obj -o $@

%.h: %.loop
	$(STRIPMINE) compile $< --emit header -o $@

.PHONY: run clean
run: readings
	./readings

clean:
	rm -f readings kernels.h kernels.o
