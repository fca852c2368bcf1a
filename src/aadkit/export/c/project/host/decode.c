/* aad_decode: runs the decoder on raw files, and prints the table that `aadkit decode` writes. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "aad.h"
#include "listener.h"

static const char USAGE[] =
    "Usage: aad_decode [--gains] [--tables FILE] [--chunk N] EEG TALKER_1 TALKER_2 ...\n"
    "\n"
    "The files hold raw little-endian float32, time first, with the channels and rates that\n"
    "listener.h lists.\n"
    "\n"
    "  --gains        Also print each talker's gain in dB.\n"
    "  --tables FILE  Decode for the listener.bin of another export.\n"
    "  --chunk N      Push N samples at a time, which changes no output.\n";

#define USUAL_CHUNK 256
#define LARGEST_CHUNK 1000000
#define SLACK_SECONDS 1e-6 /* since a time such as 3 * 0.2 s is not exact */

typedef struct {
    bool gains;
    const char *tables;
    size_t chunk;
    const char *paths[1 + AAD_MOST_TALKERS];
    int path_count;
} options;

/* The EEG's file, or those of all the talkers, whose samples are pushed side by side. */
typedef struct {
    aad_status (*push)(aad_state *, const float *, size_t, size_t *);
    const char *const *paths;
    FILE *files[AAD_MOST_TALKERS];
    size_t count, width; /* The number of files, and the values in a sample of one. */
    double seconds;      /* of the shortest */
    size_t unread;       /* samples */
    float *one, *all;    /* A chunk of one file, and that of all. */
    size_t held, pushed; /* samples of that chunk */
} source;

static void fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("Error: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

static void *allocate(size_t bytes)
{
    void *memory = malloc(bytes ? bytes : 1);
    if (!memory)
        fail("There is no memory for %zu bytes.", bytes);
    return memory;
}

static double value(aad_fraction fraction)
{
    return (double)fraction.numerator / fraction.denominator;
}

static options parse(int count, char **words)
{
    options o = {.chunk = USUAL_CHUNK};
    for (int i = 1; i < count; i++) {
        if (!strcmp(words[i], "--help") || !strcmp(words[i], "-h")) {
            fputs(USAGE, stdout);
            exit(EXIT_SUCCESS);
        } else if (!strcmp(words[i], "--gains")) {
            o.gains = true;
        } else if (!strcmp(words[i], "--tables") && i + 1 < count) {
            o.tables = words[++i];
        } else if (!strcmp(words[i], "--chunk") && i + 1 < count) {
            char *end;
            o.chunk = strtoul(words[++i], &end, 10);
            if (*end || o.chunk < 1 || o.chunk > LARGEST_CHUNK)
                fail("--chunk is %s. Give a whole number from 1 to %d.", words[i], LARGEST_CHUNK);
        } else if (strncmp(words[i], "--", 2) && o.path_count <= AAD_MOST_TALKERS) {
            o.paths[o.path_count++] = words[i];
        } else {
            fail("%s is not understood, or lacks its value.\n\n%s", words[i], USAGE);
        }
    }
    return o;
}

static FILE *open_file(const char *path, size_t *bytes)
{
    long size = -1;
    FILE *file = fopen(path, "rb");
    /* A folder opens too, and fails only when it is read. */
    if (file && (fgetc(file) != EOF || !ferror(file)) && !fseek(file, 0, SEEK_END))
        size = ftell(file);
    if (size < 0)
        fail("%s cannot be read: %s. Give the path of a file.", path, strerror(errno));
    rewind(file);
    *bytes = (size_t)size;
    return file;
}

static void read_bytes(FILE *file, const char *path, void *to, size_t bytes)
{
    if (fread(to, 1, bytes, file) != bytes)
        fail("%s could not be read to its end. Copy it again.", path);
}

/* Loads the tables of a file, or else those that are built in. Returns any memory to free. */
static void *load(aad_model *model, const char *path)
{
    size_t bytes = AAD_LISTENER_BYTES;
    void *tables = NULL;
    if (path) {
        FILE *file = open_file(path, &bytes);
        read_bytes(file, path, tables = allocate(bytes), bytes);
        fclose(file);
    }
    const aad_status status = aad_load(model, path ? tables : aad_listener, bytes);
    if (status == AAD_BAD_BUILD)
        fail("This build cannot tell NaN from a number. Leave out the flags for fast maths.");
    if (status != AAD_OK)
        fail("%s %s. Export the listener again.", path ? path : "listener.c",
             status == AAD_WRONG_VERSION ? "is for another version of the runtime"
                                         : "is damaged, or does not hold a listener's tables");
    if (model->channel_crc != AAD_LISTENER_CHANNEL_CRC)
        fprintf(stderr,
                "Warning: %s takes other channels than listener.h lists, or another order.\n",
                path);
    return tables;
}

/* Refuses the files that are most often given by mistake, whose headers would pass for samples. */
static void check_is_raw(FILE *file, const char *path)
{
    static const char *const SIGNATURES[] = {"RIFF", "fLaC", "OggS", "\x93NUM"};
    char start[4];
    if (fread(start, sizeof start, 1, file))
        for (size_t i = 0; i < sizeof SIGNATURES / sizeof *SIGNATURES; i++)
            if (!memcmp(start, SIGNATURES[i], sizeof start))
                fail("%s has a header. Give raw float32, as from NumPy's astype('<f4').tofile().",
                     path);
    rewind(file);
}

static void open_source(source *s, aad_fraction rate, size_t chunk)
{
    const size_t sample_bytes = s->width * sizeof(float);
    s->unread = SIZE_MAX;
    for (size_t k = 0; k < s->count; k++) {
        size_t bytes;
        s->files[k] = open_file(s->paths[k], &bytes);
        check_is_raw(s->files[k], s->paths[k]);
        if (bytes % sample_bytes)
            fail("%s has %zu bytes, which are no whole samples of %zu float32 each. Give the "
                 "columns that listener.h lists.",
                 s->paths[k], bytes, s->width);
        if (bytes / sample_bytes < s->unread)
            s->unread = bytes / sample_bytes;
    }
    s->seconds = (double)s->unread / value(rate);
    s->one = allocate(chunk * sample_bytes);
    s->all = allocate(chunk * sample_bytes * s->count);
}

static void close_source(source *s)
{
    for (size_t k = 0; k < s->count; k++)
        fclose(s->files[k]);
    free(s->one);
    free(s->all);
}

/* Pushes as much of a chunk as the decoder takes, and returns the number of those samples. */
static size_t feed(source *s, aad_state *state, size_t chunk)
{
    const size_t sample_bytes = s->width * sizeof(float), stride = s->count * s->width;
    if (s->pushed == s->held) {
        s->pushed = 0;
        s->held = s->unread < chunk ? s->unread : chunk;
        s->unread -= s->held;
        for (size_t k = 0; k < s->count; k++) {
            read_bytes(s->files[k], s->paths[k], s->one, s->held * sample_bytes);
            for (size_t c = 0; c < s->width; c++)
                for (size_t n = 0; n < s->held; n++)
                    s->all[n * stride + k * s->width + c] = s->one[n * s->width + c];
        }
    }
    size_t taken;
    s->push(state, s->all + s->pushed * stride, s->held - s->pushed, &taken);
    s->pushed += taken;
    return taken;
}

static void print_header(const aad_model *model, bool gains)
{
    printf("subject,trial,time,decoded");
    for (int k = 0; k < model->talkers; k++)
        printf(",p_%d", k + 1);
    printf(",valid,lookahead,nobody,delay,delay_error");
    for (int k = 0; k < model->talkers && model->finds_conversations; k++)
        printf(",group_%d", k + 1);
    for (int k = 0; k < model->talkers && gains; k++)
        printf(",gain_%d", k + 1);
    printf("\n");
}

/* Nine digits tell any two floats apart. */
static void print_row(const aad_model *model, bool gains, double time, const aad_decision *d)
{
    printf("1,1,%.12g,%d", time, d->decoded + 1);
    for (int k = 0; k < model->talkers; k++)
        printf(",%.9g", (double)d->probabilities[k]);
    printf(",%d,0,%.9g", d->valid, (double)d->nobody);
    printf(",%.9g,%.9g", (double)d->delay, (double)d->delay_error);
    for (int k = 0; k < model->talkers && model->finds_conversations; k++)
        printf(",%d", d->groups[k] + 1);
    for (int k = 0; k < model->talkers && gains; k++)
        printf(",%.9g", (double)d->gains[k]);
    printf("\n");
}

/* Returns the seconds that both sources have. Unequal lengths are the only sign of a wrong rate. */
static double common_seconds(const aad_model *model, const source *eeg, const source *speech)
{
    const double shorter = eeg->seconds < speech->seconds ? eeg->seconds : speech->seconds;
    const bool is_too_short = shorter + SLACK_SECONDS < value(model->window);
    if (is_too_short || eeg->seconds + speech->seconds - 2 * shorter > 0.01 * shorter)
        fprintf(stderr,
                "%s: The EEG lasts %g s, as %d channels at %g Hz, and the talkers %g s at %g Hz. "
                "Check the columns and the rates against listener.h.\n",
                is_too_short ? "Error" : "Warning", eeg->seconds, model->channels,
                value(model->eeg_rate), speech->seconds, value(model->speech_rate));
    if (is_too_short)
        fail("The files are shorter than one window of %g s.", value(model->window));
    return shorter;
}

int main(int count, char **words)
{
    const options o = parse(count, words);
    aad_model model;
    void *tables = load(&model, o.tables);
    if (o.path_count != 1 + model.talkers)
        fail("Give the EEG and %d talkers, a file for each.\n\n%s", model.talkers, USAGE);

    source eeg = {.push = aad_push_eeg, .paths = o.paths, .count = 1};
    source speech = {.push = aad_push_speech, .paths = o.paths + 1, .count = (size_t)model.talkers};
    eeg.width = (size_t)model.channels;
    speech.width = (size_t)model.features;
    open_source(&eeg, model.eeg_rate, o.chunk);
    open_source(&speech, model.speech_rate, o.chunk);
    const double seconds = common_seconds(&model, &eeg, &speech);

    aad_state *state;
    void *memory = allocate(model.state_bytes);
    if (aad_init(&state, &model, memory, model.state_bytes) != AAD_OK)
        fail("The decoder did not start. Export the listener again.");

    print_header(&model, o.gains);
    aad_decision decision;
    for (double decided = 0; feed(&eeg, state, o.chunk) + feed(&speech, state, o.chunk) > 0;) {
        while (aad_decide(state, &decision) == AAD_OK) {
            const double time = value(model.window) + decided++ * value(model.hop);
            if (time <= seconds + SLACK_SECONDS) /* A decision is ready just before its time. */
                print_row(&model, o.gains, time, &decision);
        }
    }
    close_source(&eeg);
    close_source(&speech);
    free(memory);
    free(tables);
    if (fflush(stdout) || ferror(stdout))
        fail("The table could not be written: %s.", strerror(errno));
    return EXIT_SUCCESS;
}
