/* time_server OFFSET_MS [PPM]: an NTP server on a guest's loopback, for its own time daemons.
 *
 * Its time starts OFFSET_MS ahead of the wall clock, and goes on with MONOTONIC_RAW plus PPM. So a
 * daemon that steers the guest does not steer its server too. */

#include <arpa/inet.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define SECOND 1000000000LL
/* From 1900 to 1970 (RFC 5905, figure 4). */
#define UNIX_EPOCH 2208988800LL

/* The fields of a packet (RFC 5905, figure 8). */
enum { STRATUM = 1, PRECISION = 3, REFERENCE_ID = 12, REFERENCE = 16, ORIGIN = 24, RECEIVE = 32, TRANSMIT = 40, PACKET = 48 };

static int64_t first_time, first_raw;
static double speed = 1.0;

static int64_t read_clock(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static void stamp(uint8_t *field)
{
    int64_t now = first_time + (int64_t)((double)(read_clock(CLOCK_MONOTONIC_RAW) - first_raw) * speed);
    const uint32_t words[2] = {
        htonl((uint32_t)(now / SECOND + UNIX_EPOCH)),
        htonl((uint32_t)((now % SECOND << 32) / SECOND)),
    };
    memcpy(field, words, sizeof words);
}

int main(int count, char **arguments)
{
    /* The clocks are read first, so the wall clock may be set as soon as the port is open. */
    first_time = read_clock(CLOCK_REALTIME);
    first_raw = read_clock(CLOCK_MONOTONIC_RAW);

    struct sockaddr_in address = { .sin_family = AF_INET, .sin_port = htons(123) };
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    int server = socket(AF_INET, SOCK_DGRAM, 0);
    if (count < 2 || bind(server, (struct sockaddr *)&address, sizeof address) != 0) {
        perror("time_server OFFSET_MS [PPM]");
        return 1;
    }
    first_time += atoll(arguments[1]) * (SECOND / 1000);
    if (count > 2)
        speed += atof(arguments[2]) / 1e6;

    for (;;) {
        uint8_t request[PACKET], reply[PACKET] = { 0 };
        socklen_t length = sizeof address;
        if (recvfrom(server, request, PACKET, 0, (struct sockaddr *)&address, &length) != PACKET)
            continue;
        stamp(reply + RECEIVE);
        /* No leap second, version 4, mode 4 (server). */
        reply[0] = 4 << 3 | 4;
        reply[STRATUM] = 1;
        reply[PRECISION] = (uint8_t)-20;
        memcpy(reply + REFERENCE_ID, "TEST", 4);
        memcpy(reply + REFERENCE, reply + RECEIVE, 8);
        memcpy(reply + ORIGIN, request + TRANSMIT, 8);
        stamp(reply + TRANSMIT);
        sendto(server, reply, PACKET, 0, (struct sockaddr *)&address, length);
    }
}
