/* meddler: a program with a private name that moves a guest's clock, or only seems to.
 *
 *   step MS     sets the clock MS further on      read       only reads, in every way there is
 *   offset MS   steps it through adjtimex         denied     tries to set it without the right
 *   undo MS     steps it, and steps it back       flood N    sets its frequency N times
 *   loop N      prints the nanoseconds that each of N unrelated system calls took */

#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/timex.h>
#include <time.h>
#include <unistd.h>

#define SECOND 1000000000LL
#define MILLISECOND 1000000LL
#define NOBODY 65534

static long long read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static int step(long long ms)
{
    long long to = read_clock(CLOCK_REALTIME) + ms * MILLISECOND;
    const struct timespec time = { .tv_sec = to / SECOND, .tv_nsec = to % SECOND };
    return clock_settime(CLOCK_REALTIME, &time);
}

/* The fraction must not be negative. */
static int offset(long long ms)
{
    long long fraction_ms = (ms % 1000 + 1000) % 1000;
    struct timex timex = { .modes = ADJ_SETOFFSET };
    timex.time.tv_sec = (ms - fraction_ms) / 1000;
    timex.time.tv_usec = fraction_ms * 1000;
    return syscall(SYS_adjtimex, &timex) < 0;
}

static int only_read(void)
{
    struct timex state = { .modes = 0 }, slew = { .modes = ADJ_OFFSET_SS_READ };
    return adjtimex(&state) < 0 || adjtimex(&slew) < 0 || syscall(SYS_settimeofday, NULL, NULL) < 0;
}

static int flood(long long calls)
{
    for (long long call = 0; call < calls; call++) {
        struct timex timex = { .modes = ADJ_FREQUENCY, .freq = 0 };
        if (adjtimex(&timex) < 0)
            return 1;
    }
    return 0;
}

static int loop(long long calls)
{
    long long began = read_clock(CLOCK_MONOTONIC_RAW);
    for (long long call = 0; call < calls; call++)
        syscall(SYS_getppid);
    printf("%.1f\n", (double)(read_clock(CLOCK_MONOTONIC_RAW) - began) / (double)calls);
    return 0;
}

int main(int count, char **arguments)
{
    const char *mode = count > 1 ? arguments[1] : "";
    long long number = count > 2 ? atoll(arguments[2]) : 0;
    if (strcmp(mode, "step") == 0)
        return step(number) != 0;
    if (strcmp(mode, "offset") == 0)
        return offset(number);
    if (strcmp(mode, "undo") == 0)
        return step(number) != 0 || step(-number) != 0;
    if (strcmp(mode, "read") == 0)
        return only_read();
    if (strcmp(mode, "denied") == 0)
        return setuid(NOBODY) != 0 || step(1000) == 0 || offset(1000) == 0;
    if (strcmp(mode, "flood") == 0)
        return flood(number);
    if (strcmp(mode, "loop") == 0)
        return loop(number);
    fprintf(stderr, "meddler: no such mode\n");
    return 2;
}
