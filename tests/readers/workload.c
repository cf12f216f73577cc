/* Sends datagrams over loopback, and logs the counter before and after each system call.
 * Datagram N is 100 + N bytes long, so every tracer's output shows which one it saw. */
#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>
#include <x86intrin.h>

enum { CALLS = 40, SHORTEST = 100, PORT = 45871 };

static unsigned long long counter(void)
{
    _mm_lfence();
    unsigned long long ticks = __rdtsc();
    _mm_lfence();
    return ticks;
}

int main(int argc, char **argv)
{
    static const char payload[SHORTEST + CALLS] = {0};
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(PORT)};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    const struct sockaddr *target = (const struct sockaddr *)&address;
    int sender = socket(AF_INET, SOCK_DGRAM, 0);
    int receiver = socket(AF_INET, SOCK_DGRAM, 0);
    if (argc != 2 || bind(receiver, target, sizeof address) != 0)
        return EXIT_FAILURE;
    FILE *log = fopen(argv[1], "w");
    if (!log)
        return EXIT_FAILURE;
    for (int length = SHORTEST; length < SHORTEST + CALLS; length++) {
        unsigned long long before = counter();
        ssize_t sent = sendto(sender, payload, length, 0, target, sizeof address);
        unsigned long long after = counter();
        fprintf(log, "%llu before %d\n%llu after %zd\n", before, length, after, sent);
        usleep(10000);
    }
    return fclose(log) == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
