/* stamper: five times a second, writes "MARK" and its wall time in nanoseconds to the kernel's log.
 * It prints that time and the one after the write, so the line was logged between the two. */

#include <fcntl.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static long long wall_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

int main(void)
{
    const int log = open("/dev/kmsg", O_WRONLY);
    while (log >= 0) {
        const long long before = wall_time();
        char line[32];
        const int length = snprintf(line, sizeof line, "MARK %lld\n", before);
        if (write(log, line, (size_t)length) < 0)
            break;
        printf("%lld %lld\n", before, wall_time());
        fflush(stdout);
        usleep(200000);
    }
    perror("/dev/kmsg");
    return 1;
}
