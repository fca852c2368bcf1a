/* Who is there in one window: who speaks, and who takes turns with whom. */
#ifndef AAD_CAST_H
#define AAD_CAST_H

#include "aad.h"

typedef struct {
    int talkers;
    int groups[AAD_MOST_TALKERS];     /* as in aad_decision */
    float speaking[AAD_MOST_TALKERS]; /* The share of the window in which each talker speaks. */
} aad_cast;

/* One talker of each present conversation has the turn. */
static inline bool aad_has_turn(const aad_cast *cast, int k)
{
    return cast->groups[k] == k;
}

/* Tells whether two talkers share a conversation. An absent talker is alone. */
static inline bool aad_are_together(const aad_cast *cast, int j, int k)
{
    return j == k || (cast->groups[j] == cast->groups[k] && cast->groups[k] != AAD_ABSENT);
}

/* Counts the conversations that are present. A talker who is alone is one. */
int aad_conversation_count(const aad_cast *cast);

/* Counts the talkers in k's conversation. */
int aad_group_size(const aad_cast *cast, int k);

/* Sums the talkers' values over k's conversation. */
float aad_group_sum(const aad_cast *cast, const float *values, int k);

/* Returns the share of the window in which k's conversation speaks. */
float aad_group_speaking(const aad_cast *cast, int k);

#endif
