# Builds the example of every model in this folder. `make test` runs their self-tests.
# For the most speed on this very machine: make CFLAGS="-O2 -march=native"

CFLAGS ?= -O2 -Wall -Wextra
EXAMPLES := $(basename $(wildcard *_example.c))

all: $(EXAMPLES)

%_example: %_example.c %.c %_self_test.c %.h
	$(CC) $(CPPFLAGS) $(CFLAGS) $(filter %.c,$^) $(LDFLAGS) -o $@

test: $(EXAMPLES)
	for example in $(EXAMPLES); do ./$$example --self-test || exit 1; done

clean:
	rm -f $(EXAMPLES)

.PHONY: all test clean
