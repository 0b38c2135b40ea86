"""A load generator for loopback. It sends ready-made requests with sendfile, so that it costs less than any server."""

import os
import select
import socket
import time
from collections import deque

import numpy as np


def request(path, body, **headers):
    lines = [f"POST {path} HTTP/1.1", "Host: 127.0.0.1", f"Content-Length: {len(body)}"]
    return (
        "\r\n".join(
            [*lines, *(f"{name.replace('_', '-')}: {value}" for name, value in headers.items()), "", ""]
        ).encode()
        + body
    )


class _Connection:
    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.setblocking(False)
        self.at = self.end = 0
        self.answer, self.due, self.blocked = b"", 0.0, False

    def answered(self):
        if not (data := self.socket.recv(1 << 20)):
            raise ConnectionError("the server closed the connection")
        self.answer += data
        head, complete, body = self.answer.partition(b"\r\n\r\n")
        if not complete or len(body) < int(head.lower().partition(b"\ncontent-length:")[2].split()[0]):
            return False
        if not head.startswith(b"HTTP/1.1 200"):
            raise ConnectionError(self.answer[:500])
        self.answer = b""
        return True


def run(port, requests, connections, seconds, rate=None):
    """Send requests in turn, as fast as they are answered or, open loop, at random moments at `rate` a second.

    Returns requests answered a second, and each one's latency from the moment it was due.
    """
    file = os.memfd_create("requests")
    bounds = np.cumsum([0, *(os.write(file, each) for each in requests)]).tolist()
    pool, poll = [_Connection(port) for _ in range(connections)], select.epoll()
    by_number = {each.socket.fileno(): each for each in pool}
    for number in by_number:
        poll.register(number, select.EPOLLIN)

    def push(connection):
        try:
            while connection.at < connection.end:
                connection.at += os.sendfile(
                    connection.socket.fileno(), file, connection.at, connection.end - connection.at
                )
        except BlockingIOError:
            pass
        if connection.blocked != (connection.at < connection.end):
            connection.blocked = not connection.blocked
            poll.modify(connection.socket, select.EPOLLIN | (select.EPOLLOUT if connection.blocked else 0))

    start = now = time.perf_counter()
    gaps = np.random.default_rng(0).exponential(1 / rate, int(rate * seconds)) if rate else []
    schedule, idle, latencies, sent = deque((start + np.cumsum(gaps)).tolist()), list(pool), [], 0
    while len(idle) < connections or (schedule if rate else now < start + seconds):
        while idle and (schedule and schedule[0] <= now if rate else now < start + seconds):
            connection, turn = idle.pop(), sent % len(requests)
            connection.at, connection.end, connection.due = (
                bounds[turn],
                bounds[turn + 1],
                schedule.popleft() if rate else now,
            )
            sent += 1
            push(connection)
        for number, ready in poll.poll(0 if rate else 1):
            connection = by_number[number]
            if ready & select.EPOLLOUT:
                push(connection)
            if ready & select.EPOLLIN and connection.answered():
                latencies.append(time.perf_counter() - connection.due)
                idle.append(connection)
        if (now := time.perf_counter()) > start + seconds + 60:
            raise TimeoutError("the server stopped answering")
    for each in pool:
        each.socket.close()
    poll.close()
    os.close(file)
    return len(latencies) / (now - start), np.array(latencies)
