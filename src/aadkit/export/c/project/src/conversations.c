#include "conversations.h"

#include "numeric.h"

enum { COMPETING = -1, OPEN, TAKING_TURNS };
enum { NOT_TO_JOIN, NEWLY_TOGETHER, WERE_TOGETHER };

void aad_conversations_init(aad_conversations *c, aad_setup *s, int talkers)
{
    c->talkers = talkers;
    c->frame_seconds = aad_read_float(s);
    c->turn_forget = aad_read_float(s);
    c->memory_forget = aad_read_float(s);
    c->recent_forget = aad_read_float(s);
    c->holds_floor = aad_read_float(s);
    c->of_chance = aad_read_float(s);
    c->clearly = aad_read_float(s);
    c->competing = aad_read_float(s);
    c->absent_frames = aad_read_int(s, 1, AAD_MOST_ROWS);
    c->early_frames = aad_read_int(s, 1, AAD_MOST_ROWS);
    c->shares = aad_reserve_floats(s, 1, talkers);
    c->overlaps = aad_reserve_floats(s, talkers, talkers);
    c->recent = aad_reserve_floats(s, talkers, talkers);
    c->relations = aad_reserve_ints(s, talkers, talkers);
    c->ranks = aad_reserve_ints(s, talkers, talkers);
    c->labels = aad_reserve_ints(s, 1, talkers);
    c->heard = aad_reserve_ints(s, 1, talkers);
    for (int k = 0; k < talkers && aad_has_memory(s); k++)
        c->labels[k] = k;
}

/* Returns the seconds by which a pair's overlap stays below the threshold. */
static float spared(const aad_conversations *c, int pair)
{
    const int j = pair / c->talkers, k = pair % c->talkers, diagonal = c->talkers + 1;
    const float by_chance = c->overlaps[j * diagonal] * c->overlaps[k * diagonal] / c->seconds;
    return c->of_chance * by_chance - c->overlaps[pair];
}

/* Adds a frame to the overlaps, judges each pair, and tells whether any judgement has changed. */
static bool compare_pairs(aad_conversations *c)
{
    const int pairs = c->talkers * c->talkers;
    c->seconds += c->frame_seconds - c->memory_forget * c->seconds;
    for (int pair = 0; pair < pairs; pair++) {
        const float less = aad_min(c->shares[pair / c->talkers], c->shares[pair % c->talkers]);
        const float both = less > c->holds_floor ? c->frame_seconds : 0.0f;
        c->overlaps[pair] += both - c->memory_forget * c->overlaps[pair];
        c->recent[pair] += both - c->recent_forget * c->recent[pair];
    }
    bool changed = false;
    for (int pair = 0; pair < pairs; pair++) {
        const float margin = spared(c, pair);
        int relation = margin > c->clearly ? TAKING_TURNS : OPEN;
        if (margin < -c->clearly || c->recent[pair] > c->competing)
            relation = COMPETING;
        changed = changed || relation != c->relations[pair];
        c->relations[pair] = relation;
    }
    return changed;
}

/* Returns the waiting pair of the highest rank that overlaps least, or -1 if none is left. */
static int take_next_pair(aad_conversations *c)
{
    int best = 0;
    for (int pair = 1; pair < c->talkers * c->talkers; pair++)
        if (c->ranks[pair] > c->ranks[best] ||
            (c->ranks[pair] == c->ranks[best] && spared(c, pair) > spared(c, best)))
            best = pair;
    if (c->ranks[best] == NOT_TO_JOIN)
        return -1;
    c->ranks[best] = NOT_TO_JOIN;
    return best;
}

static void join_unless_competing(aad_conversations *c, int32_t one, int32_t other)
{
    for (int j = 0; j < c->talkers; j++)
        for (int k = 0; k < c->talkers; k++)
            if (c->labels[j] == one && c->labels[k] == other &&
                c->relations[j * c->talkers + k] == COMPETING)
                return;
    for (int k = 0; k < c->talkers; k++)
        if (c->labels[k] == other)
            c->labels[k] = one;
}

/* Agglomerative clustering. Old pairs come first, so that a newcomer breaks up no conversation. */
static void regroup(aad_conversations *c)
{
    for (int j = 0; j < c->talkers; j++) {
        for (int k = j + 1; k < c->talkers; k++) {
            const int pair = j * c->talkers + k;
            if (c->labels[j] == c->labels[k])
                c->ranks[pair] = WERE_TOGETHER;
            else if (c->relations[pair] == TAKING_TURNS)
                c->ranks[pair] = NEWLY_TOGETHER;
        }
    }
    for (int k = 0; k < c->talkers; k++)
        c->labels[k] = k;
    for (int pair; (pair = take_next_pair(c)) >= 0;)
        join_unless_competing(c, c->labels[pair / c->talkers], c->labels[pair % c->talkers]);
}

/* Returns the talker of k's conversation who has lately spoken most, or AAD_ABSENT. */
static int turn_of(const aad_conversations *c, int k, bool is_early)
{
    int turn = AAD_ABSENT;
    bool is_present = is_early;
    for (int j = 0; j < c->talkers; j++) {
        if (c->labels[j] != c->labels[k])
            continue;
        is_present = is_present || c->heard[j] > 0;
        if (turn == AAD_ABSENT || c->shares[j] > c->shares[turn])
            turn = j;
    }
    return is_present ? turn : AAD_ABSENT;
}

void aad_conversations_run(aad_conversations *c, bool can_tell, bool *speaking, int *groups)
{
    bool any_heard = false;
    for (int k = 0; k < c->talkers; k++) {
        c->shares[k] += c->turn_forget * ((float)speaking[k] - c->shares[k]);
        any_heard |= aad_held(c->heard + k, speaking[k], c->absent_frames);
    }
    if (compare_pairs(c))
        regroup(c);
    const bool has_no_voice = !any_heard || !can_tell;
    const bool is_early = aad_held(&c->early_left, has_no_voice, c->early_frames);
    for (int k = 0; k < c->talkers; k++) {
        groups[k] = has_no_voice ? k : turn_of(c, k, is_early);
        speaking[k] = speaking[k] || has_no_voice;
    }
}
