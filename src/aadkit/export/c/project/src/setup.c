#include "setup.h"

#include <math.h>
#include <string.h>

enum { WORD_BYTES = 4, MAGIC = 0x54444141 /* "AADT" */ };

typedef struct {
    uint32_t magic, version;
    uint32_t words, crc; /* These two are of what follows the header. */
} tables_header;

/* The CRC-32 of zlib and Ethernet, a bit at a time, which needs no table. */
static uint32_t crc32(const unsigned char *bytes, size_t count)
{
    uint32_t crc = 0xFFFFFFFFu;
    for (size_t i = 0; i < count; i++) {
        crc ^= bytes[i];
        for (int bit = 0; bit < 8; bit++)
            crc = (crc >> 1) ^ (crc & 1u ? 0xEDB88320u : 0u);
    }
    return ~crc;
}

aad_status aad_open_tables(aad_setup *s, const void *tables, size_t bytes)
{
    tables_header header;
    if (!tables || (uintptr_t)tables % WORD_BYTES)
        return AAD_BAD_ARGUMENT;
    if (bytes < sizeof header)
        return AAD_BAD_TABLES;
    memcpy(&header, tables, sizeof header);
    if (header.magic != MAGIC)
        return AAD_BAD_TABLES;
    if (header.version != AAD_TABLES_VERSION)
        return AAD_WRONG_VERSION;

    const unsigned char *body = (const unsigned char *)tables + sizeof header;
    if (header.words > (bytes - sizeof header) / WORD_BYTES ||
        header.crc != crc32(body, (size_t)header.words * WORD_BYTES))
        return AAD_BAD_TABLES;
    *s = (aad_setup){.next = body, .words_left = header.words, .capacity = AAD_MOST_WORDS};
    return AAD_OK;
}

void aad_require(aad_setup *s, bool condition)
{
    if (!condition)
        s->failed = true;
}

static bool fits(aad_setup *s, int rows, int columns, size_t words)
{
    aad_require(s, rows >= 0 && columns >= 0 && (!rows || (size_t)columns <= words / (size_t)rows));
    return !s->failed;
}

static const void *read_words(aad_setup *s, int rows, int columns)
{
    if (!fits(s, rows, columns, s->words_left))
        return NULL;
    const void *words = s->next;
    s->next += (size_t)(rows * columns) * WORD_BYTES;
    s->words_left -= (size_t)(rows * columns);
    return words;
}

int aad_read_int(aad_setup *s, int least, int most)
{
    const int32_t *value = read_words(s, 1, 1);
    aad_require(s, value && *value >= least && *value <= most);
    return s->failed ? least : (int)*value;
}

bool aad_read_flag(aad_setup *s)
{
    return aad_read_int(s, 0, 1) == 1;
}

aad_fraction aad_read_fraction(aad_setup *s)
{
    aad_fraction fraction;
    fraction.numerator = aad_read_int(s, 1, INT32_MAX);
    fraction.denominator = aad_read_int(s, 1, INT32_MAX);
    return fraction;
}

const float *aad_read_floats(aad_setup *s, int rows, int columns)
{
    const float *values = read_words(s, rows, columns);
    for (int i = 0; values && i < rows * columns; i++)
        aad_require(s, isfinite(values[i]));
    return values;
}

float aad_read_float(aad_setup *s)
{
    const float *value = aad_read_floats(s, 1, 1);
    return s->failed ? 0.0f : *value;
}

const int32_t *aad_read_indices(aad_setup *s, int count, int limit)
{
    const int32_t *indices = read_words(s, 1, count);
    for (int i = 0; indices && i < count; i++)
        aad_require(s, indices[i] >= 0 && indices[i] < limit);
    return indices;
}

static void *reserve_words(aad_setup *s, int rows, int columns)
{
    if (!fits(s, rows, columns, s->capacity - s->words_reserved))
        return NULL;
    void *words = s->memory ? s->memory + s->words_reserved * WORD_BYTES : NULL;
    s->words_reserved += (size_t)(rows * columns);
    return words;
}

float *aad_reserve_floats(aad_setup *s, int rows, int columns)
{
    return reserve_words(s, rows, columns);
}

int32_t *aad_reserve_ints(aad_setup *s, int rows, int columns)
{
    return reserve_words(s, rows, columns);
}

bool aad_has_memory(const aad_setup *s)
{
    return s->memory && !s->failed;
}
