/* Reading the tables, and dealing out the caller's memory.
 *
 * The tables are 32-bit words: a header, and then each stage's numbers in the order in which its
 * init function reads them. A stage keeps pointers into the tables, and reserves its own arrays.
 *
 * After a read or a check has failed, the later ones give harmless values. So an init function
 * goes on regardless, and touches no array unless aad_has_memory allows it.
 */
#ifndef AAD_SETUP_H
#define AAD_SETUP_H

#include "aad.h"

/* Bounds on what the tables may ask for. They keep every product of sizes within an int. */
enum {
    AAD_MOST_CHANNELS = 512,
    AAD_MOST_COLUMNS = 4096,
    AAD_MOST_ROWS = 1 << 20,
    AAD_MOST_WORDS = 1 << 28
};

typedef struct {
    const unsigned char *next; /* in the tables */
    size_t words_left;
    unsigned char *memory; /* It is null while the tables are only being checked and measured. */
    size_t words_reserved, capacity;
    bool failed;
} aad_setup;

/* Checks the header and the checksum, and begins to read, without memory. */
aad_status aad_open_tables(aad_setup *s, const void *tables, size_t bytes);

void aad_require(aad_setup *s, bool condition);

int aad_read_int(aad_setup *s, int least, int most);
bool aad_read_flag(aad_setup *s);
aad_fraction aad_read_fraction(aad_setup *s);
float aad_read_float(aad_setup *s);
const float *aad_read_floats(aad_setup *s, int rows, int columns);

/* Reads `count` indices, each of which must be below `limit`. */
const int32_t *aad_read_indices(aad_setup *s, int count, int limit);

/* These reserve arrays that begin as zeros. */
float *aad_reserve_floats(aad_setup *s, int rows, int columns);
int32_t *aad_reserve_ints(aad_setup *s, int rows, int columns);

/* Tells whether all the arrays so far exist. */
bool aad_has_memory(const aad_setup *s);

#endif
