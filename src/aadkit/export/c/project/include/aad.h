/* aadkit's default decoder: from raw EEG and the talkers' sound to who is attended.
 *
 * It allocates nothing, does no I/O, and has no globals. README.md shows it in use.
 *
 * SPDX-License-Identifier: BSD-3-Clause
 */
#ifndef AAD_H
#define AAD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define AAD_TABLES_VERSION 1
#define AAD_MOST_TALKERS 16

/* A sample of greater magnitude counts as missing, as NaN and infinity do. */
#define AAD_LARGEST_SAMPLE 1e12f

/* The part of a state's size that is the same for every model. */
#define AAD_STATE_BASE_BYTES (1152 + 160 * sizeof(void *))

/* The group of a talker who has been silent from the start, or for a long time. */
#define AAD_ABSENT (-1)

typedef enum {
    AAD_OK = 0,
    AAD_WAIT = 1,           /* No decision is due. Push more samples. */
    AAD_FULL = 2,           /* Not all samples were taken. Call aad_decide, and push the rest. */
    AAD_BAD_ARGUMENT = -1,  /* A pointer is null or is not aligned. */
    AAD_BAD_TABLES = -2,    /* The tables are cut short, are damaged, or are something else. */
    AAD_WRONG_VERSION = -3, /* The tables are for another version of this runtime. */
    AAD_TOO_SMALL = -4,     /* The memory is smaller than the model's state_bytes. */
    AAD_BAD_BUILD = -5      /* The compiler was told that NaN does not occur. */
} aad_status;

typedef struct {
    int32_t numerator, denominator;
} aad_fraction;

/* One listener's decoder. It never changes, so any number of states can share it. */
typedef struct {
    const void *tables;
    size_t table_bytes;       /* What they take, without any that follow them. */
    size_t state_bytes;       /* The memory that aad_init needs. */
    int channels;             /* The values in one sample of EEG. */
    uint32_t channel_crc;     /* Of the channels' names in their order; see listener.h. */
    int talkers, features;    /* A sample of speech has talkers * features values. */
    aad_fraction eeg_rate;    /* Hz */
    aad_fraction speech_rate; /* Hz */
    aad_fraction window, hop; /* Seconds. Decision n, from 0, is for the time window + n * hop. */
    bool finds_conversations; /* If it is false, every talker stays in a group of their own. */
} aad_model;

/* The belief at the end of one window. Talkers count from 0, and unused entries are 0. */
typedef struct {
    /* That each talker is attended. A conversation's lies on the talker who has the turn. */
    float probabilities[AAD_MOST_TALKERS];
    /* The gain in dB that each talker should reach by the next decision. */
    float gains[AAD_MOST_TALKERS];
    /* For each talker, the one who has the turn in their conversation, or AAD_ABSENT. */
    int groups[AAD_MOST_TALKERS];
    int decoded;       /* The most probable talker; of several that tie, the first. */
    float nobody;      /* The probability that the EEG follows no talker. */
    float delay;       /* The seconds by which the EEG is later than it was in training. */
    float delay_error; /* The standard error of that. */
    bool valid;        /* It is false if gaps or failing electrodes left no evidence. */
} aad_decision;

typedef struct aad_state aad_state;

/* Checks a listener's tables, and describes them in `model`, which a failure leaves as it was.
 *
 * The tables are not copied. They must be aligned to 4 bytes, and stay where they are for as long
 * as the model is used. `bytes` may be more than they take, such as the size of a flash partition.
 */
aad_status aad_load(aad_model *model, const void *tables, size_t bytes);

/* Starts a decoder at time 0 in `memory`, which must be aligned for a pointer.
 *
 * Call it again to start afresh. If the model does not fit, `state` and the memory stay as they
 * were. There is nothing to free.
 */
aad_status aad_init(aad_state **state, const aad_model *model, void *memory, size_t bytes);

/* Takes the next `count` samples of EEG, as [count][channels], with NaN for any that was lost.
 *
 * The EEG and the speech start at the same moment. Either may run half a second ahead of what
 * aad_decide has used; beyond that the result is AAD_FULL. The number of samples that were taken
 * is stored in `taken`, unless that is null.
 *
 * On one core, the two push functions and aad_decide may interrupt each other without a lock.
 */
aad_status aad_push_eeg(aad_state *state, const float *samples, size_t count, size_t *taken);

/* Takes the talkers' next samples, as [count][talkers][features], in the same way. */
aad_status aad_push_speech(aad_state *state, const float *samples, size_t count, size_t *taken);

/* Scores what has been pushed, and fills `decision` if that completes a window.
 *
 * Call it until it returns AAD_WAIT. A decision is a burst of work, so keep it out of interrupts.
 */
aad_status aad_decide(aad_state *state, aad_decision *decision);

#ifdef __cplusplus
}
#endif

#endif
