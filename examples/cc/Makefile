# make CC="stripmine cc gcc"
CFLAGS = -O3 -Wall -Wextra -MMD

network: network.o

clean:
	$(RM) network network.o network.d

.PHONY: clean
