"""Makes TCP and UDP traffic on port 9000, and relays packets between two TUN devices with delay and loss."""

import fcntl
import heapq
import os
import random
import select
import socket
import struct
import sys
import threading
import time

PORT = 9000
REQUESTS = 300
# After a longer pause, a guest on a busy host takes 20 us to pass a packet over veth, and no bound can be less than that.
PAUSE = 0.001


def serve() -> None:
    listener = socket.create_server(("::", PORT), family=socket.AF_INET6, dualstack_ipv6=True)
    datagrams = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
    datagrams.bind(("::", PORT))

    def echo() -> None:
        while True:
            datagrams.sendto(*datagrams.recvfrom(2000))

    threading.Thread(target=echo, daemon=True).start()
    print("ready", flush=True)
    while True:
        with listener.accept()[0] as connection, connection.makefile("rb") as requests:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for request in requests:
                connection.sendall(bytes(int(request)))


def ask_by_tcp(host: str) -> None:
    with socket.create_connection((host, PORT)) as connection, connection.makefile("rb") as replies:
        for _ in range(REQUESTS):
            length = random.choice([10, 1000, 30_000])
            connection.sendall(b"%d\n" % length)
            replies.read(length)
            time.sleep(PAUSE)


def ask_by_udp(host: str) -> None:
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM) as datagrams:
        datagrams.connect((host, PORT))
        for number in range(REQUESTS):
            datagrams.send(b"request %d" % number)
            if select.select([datagrams], [], [], 0.05)[0]:
                datagrams.recv(2000)
            time.sleep(PAUSE)


def open_tun(name: str) -> int:
    set_interface, plain_tun = 0x400454CA, 0x1001
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, set_interface, struct.pack("16sH22x", name.encode(), plain_tun))
    return device


def relay(one: int, other: int) -> None:
    """Takes 1 to 2 ms one way and 3 to 4 ms the other, which also reorders, and drops one packet in a hundred."""
    print("ready", flush=True)
    waiting: list[tuple[float, int, bytes]] = []
    while True:
        timeout = max(waiting[0][0] - time.monotonic(), 0) if waiting else None
        for device in select.select([one, other], [], [], timeout)[0]:
            packet = os.read(device, 65536)
            target, delay = (other, 0.001) if device == one else (one, 0.003)
            if random.random() > 0.01:
                heapq.heappush(waiting, (time.monotonic() + delay + random.random() / 1000, target, packet))
        while waiting and waiting[0][0] <= time.monotonic():
            _, target, packet = heapq.heappop(waiting)
            try:
                os.write(target, packet)
            except OSError:
                continue  # The device is not up yet.


def main() -> None:
    match sys.argv[1:]:
        case ["serve"]:
            serve()
        case ["tcp", host]:
            ask_by_tcp(host)
        case ["udp", host]:
            ask_by_udp(host)
        case ["relay", one, other]:
            relay(open_tun(one), open_tun(other))
        case _:
            sys.exit("usage: traffic.py serve | tcp HOST | udp HOST | relay DEVICE DEVICE")


if __name__ == "__main__":
    main()
