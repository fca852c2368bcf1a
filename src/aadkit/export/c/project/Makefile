# make            builds aad_decode, which runs the decoder on files
# make test       checks it against aadkit's decisions for the test vectors
# make libaad.a   builds the runtime and this listener's tables; see README.md for a cross compiler

CFLAGS ?= -O2 -Wall -Wextra -Wpedantic -Wconversion -Wdouble-promotion -Wshadow
# Without contraction, a filter takes a constant to exactly 0. Without errno, sqrtf is one opcode.
NEEDED := -std=c99 -ffp-contract=off -fno-math-errno -Iinclude -I.

HEADERS := listener.h $(wildcard include/*.h src/*.h)
LIBRARY := listener.c $(wildcard src/*.c)
VECTORS := vectors/eeg.f32 $(sort $(wildcard vectors/talker_*.f32))

.PHONY: test clean libaad.a always

aad_decode: host/decode.c $(LIBRARY) $(HEADERS) build/flags
	$(CC) $(NEEDED) $(CFLAGS) $(LDFLAGS) -o $@ host/decode.c $(LIBRARY) -lm

aad_compare: host/compare.c
	$(CC) $(NEEDED) $(CFLAGS) $(LDFLAGS) -o $@ $< -lm

# This file changes with the compiler or its flags, so that no stale program is tested.
build/flags: always
	@mkdir -p build
	@echo '$(CC) $(CFLAGS) $(LDFLAGS)' | cmp -s - $@ || echo '$(CC) $(CFLAGS) $(LDFLAGS)' > $@

test: aad_decode aad_compare
	./aad_decode --gains $(VECTORS) > build/found.csv
	./aad_decode --gains --chunk 1 $(VECTORS) | cmp - build/found.csv
	./aad_decode --gains --chunk 100000 --tables listener.bin $(VECTORS) | cmp - build/found.csv
	./aad_compare build/found.csv vectors/expected.csv

# It is always built afresh, since the compiler or its flags may be others than the last time.
libaad.a:
	@mkdir -p build
	for file in $(LIBRARY); do \
	    $(CC) $(NEEDED) $(CFLAGS) -c $$file -o build/$$(basename $$file .c).o || exit; \
	done
	$(RM) $@
	$(AR) rcs $@ $(patsubst %.c,build/%.o,$(notdir $(LIBRARY)))

clean:
	$(RM) -r build aad_decode aad_compare libaad.a
