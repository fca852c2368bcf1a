#include "cast.h"

#include "numeric.h"

int aad_conversation_count(const aad_cast *cast)
{
    int count = 0;
    for (int k = 0; k < cast->talkers; k++)
        count += aad_has_turn(cast, k);
    return count;
}

int aad_group_size(const aad_cast *cast, int k)
{
    int size = 0;
    for (int j = 0; j < cast->talkers; j++)
        size += aad_are_together(cast, j, k);
    return size;
}

float aad_group_sum(const aad_cast *cast, const float *values, int k)
{
    float sum = 0.0f;
    for (int j = 0; j < cast->talkers; j++)
        if (aad_are_together(cast, j, k))
            sum += values[j];
    return sum;
}

float aad_group_speaking(const aad_cast *cast, int k)
{
    return aad_min(aad_group_sum(cast, cast->speaking, k), 1.0f);
}
