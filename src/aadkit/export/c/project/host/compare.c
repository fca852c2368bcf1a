/* aad_compare: checks a table of decisions against the one that aadkit gave for the same input. */
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LINE_BYTES 4096
#define MOST_COLUMNS 64
#define TOLERANCE 1e-3
#define GAIN_TOLERANCE 0.1 /* dB */

/* Splits the next line into its cells, and returns their number; 0 at the end of the file. */
static int read_row(FILE *file, char *line, const char **cells)
{
    int count = 0;
    if (fgets(line, LINE_BYTES, file))
        for (char *cell = strtok(line, ",\r\n"); cell && count < MOST_COLUMNS;
             cell = strtok(NULL, ",\r\n"))
            cells[count++] = cell;
    return count;
}

static bool starts_with(const char *text, const char *start)
{
    return !strncmp(text, start, strlen(start));
}

/* Tells whether aadkit gave both talkers, counted from 1, the same probability within tolerance. */
static bool are_tied(const char **probabilities, int count, int one, int other)
{
    return one >= 1 && one <= count && other >= 1 && other <= count &&
           fabs(atof(probabilities[one - 1]) - atof(probabilities[other - 1])) <= 2 * TOLERANCE;
}

int main(int count, char **words)
{
    static char header[LINE_BYTES], found_line[LINE_BYTES], expected_line[LINE_BYTES];
    const char *names[MOST_COLUMNS], *found[MOST_COLUMNS], *expected[MOST_COLUMNS];
    FILE *ours = count == 3 ? fopen(words[1], "r") : NULL;
    FILE *theirs = count == 3 ? fopen(words[2], "r") : NULL;
    if (!ours || !theirs) {
        fputs("Usage: aad_compare FOUND.csv EXPECTED.csv\nBoth files must exist.\n", stderr);
        return EXIT_FAILURE;
    }

    const int columns = read_row(theirs, header, names);
    bool fits = read_row(ours, found_line, found) == columns;
    int rows = 0;
    double largest = 0;
    for (int cells; fits && (cells = read_row(theirs, expected_line, expected)) > 0;) {
        fits = cells == columns && read_row(ours, found_line, found) == columns;
        rows++;
        for (int c = 0; c < columns && fits; c++) {
            const double difference = fabs(atof(found[c]) - atof(expected[c]));
            if (!strcmp(names[c], "decoded") && /* The probabilities follow that column. */
                are_tied(expected + c + 1, columns - c - 1, atoi(found[c]), atoi(expected[c])))
                continue;
            if (!(difference <= (starts_with(names[c], "gain_") ? GAIN_TOLERANCE : TOLERANCE))) {
                fprintf(stderr, "FAILED: in decision %d, %s is %s, and aadkit gave %s.\n", rows,
                        names[c], found[c], expected[c]);
                return EXIT_FAILURE;
            }
            if (starts_with(names[c], "p_") && difference > largest)
                largest = difference;
        }
    }
    if (!fits || !rows || read_row(ours, found_line, found)) {
        fprintf(stderr, "FAILED: %s and %s differ in their shape.\n", words[1], words[2]);
        return EXIT_FAILURE;
    }
    fclose(ours);
    fclose(theirs);
    printf("%d decisions agree with aadkit's, and their probabilities to %.1g.\n", rows, largest);
    return EXIT_SUCCESS;
}
