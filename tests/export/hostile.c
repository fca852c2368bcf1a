/* Runs the C runtime on seeded hostile input, under the sanitizers. Usage: hostile TABLES SEED */
#undef NDEBUG
#include <assert.h>
#include <float.h>
#include <stdio.h>
#include <stdlib.h>

/* A sanitizer cannot see one array run into the next within a single block. So setup.c is built in
 * here, and every array that it deals out is moved to a block of its own. */
#define aad_read_floats packed_read_floats
#define aad_read_indices packed_read_indices
#define aad_reserve_floats packed_reserve_floats
#define aad_reserve_ints packed_reserve_ints
#include "setup.c"
#undef aad_read_floats
#undef aad_read_indices
#undef aad_reserve_floats
#undef aad_reserve_ints

enum { MOST_BLOCKS = 256, MOST_DECISIONS = 4096, HEADER_WORDS = 4, ALTERATIONS = 400 };

static void *blocks[MOST_BLOCKS];
static int block_count;
static uint32_t seed;

static void *apart(const aad_setup *s, const void *array, int rows, int columns)
{
    if (!aad_has_memory(s))
        return (void *)array;
    const size_t bytes = (size_t)(rows * columns) * WORD_BYTES;
    assert(block_count < MOST_BLOCKS);
    return memcpy(blocks[block_count++] = malloc(bytes), array, bytes);
}

const float *aad_read_floats(aad_setup *s, int rows, int columns)
{
    return apart(s, packed_read_floats(s, rows, columns), rows, columns);
}

const int32_t *aad_read_indices(aad_setup *s, int count, int limit)
{
    return apart(s, packed_read_indices(s, count, limit), 1, count);
}

float *aad_reserve_floats(aad_setup *s, int rows, int columns)
{
    return apart(s, packed_reserve_floats(s, rows, columns), rows, columns);
}

int32_t *aad_reserve_ints(aad_setup *s, int rows, int columns)
{
    return apart(s, packed_reserve_ints(s, rows, columns), rows, columns);
}

static uint32_t below(size_t limit)
{
    seed ^= seed << 13;
    seed ^= seed >> 17;
    seed ^= seed << 5;
    return (uint32_t)(seed % limit);
}

static float noise(void)
{
    return (float)below(2001) / 1000.0f - 1.0f;
}

typedef struct {
    float *samples;
    size_t count, width;
} series;

/* Noise, of which the first `hostile` samples have stretches of the worst values. */
static series draw(size_t count, size_t width, size_t hostile)
{
    static const float WORST[] = {NAN,   INFINITY, -INFINITY, FLT_MAX, 1e20f,  AAD_LARGEST_SAMPLE,
                                  1e11f, 1e6f,     1e-6f,     1e-20f,  1e-42f, 0.0f};
    series x = {malloc(count * width * sizeof(float)), count, width};
    for (size_t i = 0; i < count * width; i++)
        x.samples[i] = noise();
    for (size_t first = 0, stop; first < hostile; first = stop) {
        stop = first + 1 + below(below(2) ? 3 : hostile / 12 + 1);
        const float value = WORST[below(sizeof WORST / sizeof *WORST)];
        const uint32_t columns = below(3) ? below(UINT32_MAX) : UINT32_MAX, how = below(3);
        for (size_t i = first * width; i < stop * width && i < hostile * width; i++)
            if (columns >> i % width % 32 & 1)
                x.samples[i] = value * (how == 0 ? 1.0f : how == 1 ? noise() : below(2) ? 1 : -1);
    }
    return x;
}

/* Decodes in random chunks, with empty ones, and returns the number of decisions. */
static size_t decode(const aad_model *model, series eeg, series speech, aad_decision *decisions)
{
    aad_state *state;
    void *memory = memset(malloc(model->state_bytes), (int)below(256), model->state_bytes);
    assert(aad_init(&state, model, memory, model->state_bytes) == AAD_OK);
    size_t count = 0;
    for (int idle = 0; idle < 50 && count < MOST_DECISIONS;) {
        const bool is_eeg = below(2);
        series *x = is_eeg ? &eeg : &speech;
        size_t taken, size = below(below(4) ? 40 : 20000);
        size = size < x->count ? size : x->count;
        const aad_status status = (is_eeg ? aad_push_eeg : aad_push_speech)(
            state, size ? x->samples : NULL, size, &taken);
        assert(status == AAD_OK ? taken == size : status == AAD_FULL && taken < size);
        x->samples += taken * x->width;
        x->count -= taken;
        idle = taken ? 0 : idle + 1;
        for (bool more = below(2); more && count < MOST_DECISIONS; count += more)
            more = aad_decide(state, decisions + count) == AAD_OK;
    }
    while (block_count)
        free(blocks[--block_count]);
    free(memory);
    return count;
}

static size_t samples_in(double seconds, aad_fraction rate)
{
    return (size_t)(seconds * rate.numerator / rate.denominator);
}

static bool is_within(float x, float least, float most)
{
    return x >= least && x <= most;
}

static void check_is_safe(const aad_decision *d, int talkers)
{
    assert(d->decoded >= 0 && d->decoded < talkers);
    for (int k = 0; k < talkers; k++)
        assert(is_within(d->gains[k], 0, 30) && d->groups[k] >= AAD_ABSENT &&
               d->groups[k] < talkers);
}

static void try_signals(const aad_model *model)
{
    static aad_decision first[MOST_DECISIONS], again[MOST_DECISIONS];
    const double hostile = 20, seconds = 80;
    const size_t width = (size_t)(model->talkers * model->features);
    const series eeg = draw(samples_in(seconds, model->eeg_rate), (size_t)model->channels,
                            samples_in(hostile, model->eeg_rate));
    const series speech = draw(samples_in(seconds, model->speech_rate), width,
                               samples_in(hostile, model->speech_rate));
    const size_t count = decode(model, eeg, speech, first);
    assert(count > 0 && decode(model, eeg, speech, again) == count);
    assert(!memcmp(first, again, count * sizeof *first));
    for (const aad_decision *d = first; d < first + count; d++) {
        float total = 0;
        for (int k = 0; k < model->talkers; k++) {
            assert(is_within(d->probabilities[k], 0, 1) && d->gains[k] <= 9);
            total += d->probabilities[k];
        }
        assert(is_within(total, 0.9999f, 1.0001f) && is_within(d->nobody, 0, 1));
        assert(is_within(d->delay, -1, 1) && is_within(d->delay_error, 0, 1));
        check_is_safe(d, model->talkers);
    }
    printf("decisions %zu\nrecovered %d\n", count, first[count - 1].valid);
    free(eeg.samples);
    free(speech.samples);
}

static void try_arguments(const aad_model *model)
{
    aad_model other = {0};
    aad_state *state = NULL;
    aad_decision decision;
    size_t taken = 1;
    char *memory = malloc(model->state_bytes + 1);
    assert(aad_load(NULL, model->tables, model->table_bytes) == AAD_BAD_ARGUMENT);
    assert(aad_load(&other, NULL, 100) == AAD_BAD_ARGUMENT);
    assert(aad_load(&other, (const char *)model->tables + 1, 100) == AAD_BAD_ARGUMENT);
    assert(aad_init(&state, &other, memory, model->state_bytes) == AAD_BAD_ARGUMENT);
    assert(aad_init(NULL, model, memory, model->state_bytes) == AAD_BAD_ARGUMENT);
    assert(aad_init(&state, model, memory + 1, model->state_bytes) == AAD_BAD_ARGUMENT);
    assert(aad_push_eeg(state, NULL, 0, &taken) == AAD_BAD_ARGUMENT && !taken);
    assert(aad_decide(state, &decision) == AAD_BAD_ARGUMENT);
    assert(aad_init(&state, model, memory, model->state_bytes) == AAD_OK);
    assert(aad_init(&state, model, memory, model->state_bytes - 1) == AAD_TOO_SMALL && state);
    assert(aad_push_speech(state, NULL, 1, NULL) == AAD_BAD_ARGUMENT);
    assert(aad_decide(state, NULL) == AAD_BAD_ARGUMENT && aad_decide(state, &decision) == AAD_WAIT);
    free(memory);
}

static void try_damage(const uint32_t *tables, size_t bytes)
{
    aad_model model = {0};
    for (size_t n = 0; n < 300; n++) {
        const size_t size = n < 40 ? n : n < 50 ? bytes + 39 - n : below(bytes);
        void *cut = memcpy(malloc(size + !size), tables, size);
        assert(aad_load(&model, cut, size) == AAD_BAD_TABLES);
        free(cut);
    }
    uint32_t *copy = memcpy(malloc(bytes), tables, bytes);
    for (size_t n = 0; n < 200; n++) {
        const size_t bit = n < 128 ? n : below(8 * bytes);
        copy[bit / 32] ^= 1u << bit % 32;
        assert(aad_load(&model, copy, bytes) ==
               (bit / 32 == 1 ? AAD_WRONG_VERSION : AAD_BAD_TABLES));
        copy[bit / 32] = tables[bit / 32];
    }
    assert(!model.tables);
    free(copy);
}

/* Tables with a correct checksum may be nonsense too. They are refused, or run without harm. */
static void try_forgeries(const uint32_t *tables, size_t bytes)
{
    static aad_decision decisions[MOST_DECISIONS];
    const size_t words = bytes / WORD_BYTES - HEADER_WORDS;
    uint32_t *copy = malloc(bytes), *body = copy + HEADER_WORDS;
    int ran = 0;
    for (int n = 0; n < ALTERATIONS; n++) {
        memcpy(copy, tables, bytes);
        size_t at = below(words);
        while (n % 4 && (body[at] == 0 || body[at] > 100000)) /* Sizes are what can do harm. */
            at = below(words);
        const uint32_t was = body[at];
        const uint32_t values[] = {0,          1,          was + 1,       was - 1,
                                   2 * was,    4096,       INT32_MAX,     UINT32_MAX,
                                   0x7F7FFFFF, 0x7FC00000, was ^ 1u << 31};
        body[at] = values[below(sizeof values / sizeof *values)];
        copy[3] = crc32((const unsigned char *)body, words * WORD_BYTES);
        aad_model model;
        if (aad_load(&model, copy, bytes) != AAD_OK || model.state_bytes > 1000000)
            continue;
        const size_t width = (size_t)(model.talkers * model.features);
        const series eeg = draw(400, (size_t)model.channels, 0);
        const series speech = draw(model.features > 1 ? 400 : 12000, width, 0);
        const size_t count = decode(&model, eeg, speech, decisions);
        for (size_t i = 0; i < count; i++)
            check_is_safe(decisions + i, model.talkers);
        ran += count > 0;
        free(eeg.samples);
        free(speech.samples);
    }
    printf("forgeries_that_ran %d\n", ran);
    free(copy);
}

int main(int count, char **words)
{
    static uint32_t tables[1 << 18];
    assert(count == 3);
    FILE *file = fopen(words[1], "rb");
    const size_t bytes = fread(tables, 1, sizeof tables, file);
    fclose(file);
    seed = 2654435761u * (uint32_t)atoi(words[2]);
    aad_model model;
    assert(aad_load(&model, tables, sizeof tables) == AAD_OK && model.table_bytes == bytes);
    printf("array_bytes %zu\n", model.state_bytes - AAD_STATE_BASE_BYTES);
    try_arguments(&model);
    try_signals(&model);
    try_damage(tables, bytes);
    try_forgeries(tables, bytes);
    return 0;
}
