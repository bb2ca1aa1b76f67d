#!/usr/bin/python3
"""A loopback proxy that delays each request to a loopback S3 endpoint, and counts them.

It prints the `export` line that points a client at it, and closes its standard output. It runs
until it gets a signal or its parent ends. GET /.requests gives the count so far, without that one.
Bytes pass unchanged, so signatures hold. A request's body needs a Content-Length.
"""

import argparse
import contextlib
import fcntl
import ipaddress
import os
import re
import signal
import socket
import sys
import threading
import time
import urllib.parse
from collections.abc import Callable

PIPE_BYTES = 1 << 20
MAX_HEAD_BYTES = 1 << 16
CONTENT_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)

# Debian 12's mypy does not know of it.
splice: Callable[[int, int, int], int] = getattr(os, "splice")


def move(source: socket.socket, sink: socket.socket, size_bytes: int) -> None:
    """Moves that many bytes within the kernel, or as many as come."""
    read_end, write_end = os.pipe()
    try:
        with contextlib.suppress(PermissionError):  # The user's pipes are at their limit.
            fcntl.fcntl(write_end, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        while size_bytes > 0:
            held_bytes = splice(source.fileno(), write_end, min(size_bytes, PIPE_BYTES))
            if held_bytes == 0:
                return
            size_bytes -= held_bytes
            while held_bytes > 0:
                held_bytes -= splice(read_end, sink.fileno(), held_bytes)
    finally:
        os.close(read_end)
        os.close(write_end)


def read_head(client: socket.socket) -> bytes:
    """Takes a request up to its body and no further. Returns nothing at the connection's end."""
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        waiting = client.recv(MAX_HEAD_BYTES, socket.MSG_PEEK)
        if not waiting or len(head) > MAX_HEAD_BYTES:
            return b""
        end = (head + waiting).find(b"\r\n\r\n")
        head += client.recv(len(waiting) if end < 0 else end + 4 - len(head))
    return head


def hang_up(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def pass_replies(server: socket.socket, client: socket.socket) -> None:
    with contextlib.suppress(OSError):
        move(server, client, sys.maxsize)
    hang_up(client)


class Proxy:
    def __init__(self, upstream: tuple[str, int], delay_seconds: float) -> None:
        self.upstream = upstream
        self.delay_seconds = delay_seconds
        self.lock = threading.Lock()
        self.requests = 0

    def serve(self, client: socket.socket) -> None:
        with client, contextlib.suppress(OSError):
            head = read_head(client)
            if head.startswith(b"GET /.requests "):
                client.sendall(b"HTTP/1.0 200 OK\r\n\r\n%d\n" % self.requests)
            elif head:
                with socket.create_connection(self.upstream) as server:
                    self.relay(head, client, server)

    def relay(self, head: bytes, client: socket.socket, server: socket.socket) -> None:
        for connection in client, server:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        replies = threading.Thread(target=pass_replies, args=(server, client), daemon=True)
        replies.start()
        try:
            while head:
                with self.lock:
                    self.requests += 1
                time.sleep(self.delay_seconds)
                server.sendall(head)
                if length := CONTENT_LENGTH.search(head):
                    move(client, server, int(length[1]))
                head = read_head(client)
            hang_up(server)
        finally:
            # After a failure to send, the server's early reply may still be on its way.
            replies.join(timeout=1)
            hang_up(server)
            hang_up(client)
            replies.join()


def loopback_endpoint(text: str) -> tuple[str, int]:
    url = urllib.parse.urlsplit(text)
    host = url.hostname or ""
    if url.scheme != "http" or not url.port or not ipaddress.ip_address(host).is_loopback:
        raise ValueError(text)
    return host, url.port


def main() -> None:
    parent = os.getppid()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("endpoint", type=loopback_endpoint, help="such as http://127.0.0.1:9000")
    parser.add_argument("--delay-ms", type=float, default=0, help="before each request")
    parser.add_argument("--port", type=int, default=0, help="by default, a free one")
    arguments = parser.parse_args()
    if arguments.delay_ms < 0:
        parser.error("--delay-ms is negative")
    signal.signal(signal.SIGINT, signal.SIG_DFL)

    proxy = Proxy(arguments.endpoint, arguments.delay_ms / 1000)
    listener = socket.create_server(("127.0.0.1", arguments.port), backlog=256)
    listener.settimeout(0.2)
    print(f"export AWS_ENDPOINT_URL=http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    while os.getppid() == parent:
        with contextlib.suppress(TimeoutError):
            client, _ = listener.accept()
            threading.Thread(target=proxy.serve, args=(client,), daemon=True).start()


if __name__ == "__main__":
    main()
