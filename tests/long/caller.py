"""Calls a job's control service with what no process of this release would send.

caller.py HOST PORT hello VERSION   Prints the answer to trainer 2 of that wire version
caller.py HOST PORT frame BYTES     Sends one frame of that size, and says how far it got
"""

import socket
import struct
import sys

# HTTP/2, of which gRPC needs little.
DATA, HEADERS, RESET, SETTINGS, PING, GOAWAY, WINDOW = 0, 1, 3, 4, 6, 7, 8
ACK, END_HEADERS = 1, 4
FIRST_WINDOW, MAX_DATA, INITIAL_WINDOW_SETTING = 65535, 16384, 4
FIELDS = {
    ":method": "POST",
    ":scheme": "http",
    ":path": "/fleet.wire.Job/Control",
    ":authority": "job",
    "content-type": "application/grpc",
    "te": "trailers",
}


class Call:
    def __init__(self, host, port):
        self.socket = socket.create_connection((host, port), timeout=60)
        self.input = self.socket.makefile("rb")
        self.windows = [FIRST_WINDOW, FIRST_WINDOW]  # Of the connection and of the stream.
        self.initial = FIRST_WINDOW
        self.socket.sendall(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
        self.write(SETTINGS, b"", stream=0)
        fields = (f"\0{len(name):c}{name}{len(text):c}{text}" for name, text in FIELDS.items())
        self.write(HEADERS, "".join(fields).encode(), END_HEADERS)

    def write(self, kind, payload, flags=0, stream=1):
        self.socket.sendall(struct.pack(">IBI", len(payload) << 8 | kind, flags, stream) + payload)

    def read(self):
        """Handles the next frame, and returns its data if it has any."""
        head = self.input.read(9)
        if len(head) < 9 or head[3] in (RESET, GOAWAY):
            raise ConnectionError
        size, flags, stream = struct.unpack(">IBI", head)
        kind, payload = head[3], self.input.read(size >> 8)
        if kind == WINDOW:
            self.windows[stream] += int.from_bytes(payload, "big")
        elif kind == PING and not flags:
            self.write(PING, payload, ACK, stream=0)
        elif kind == SETTINGS and not flags:
            settings = dict(struct.iter_unpack(">HI", payload))
            initial = settings.get(INITIAL_WINDOW_SETTING, self.initial)
            self.windows[1] += initial - self.initial
            self.initial = initial
            self.write(SETTINGS, b"", ACK, stream=0)
        return payload if kind == DATA else b""

    def send(self, data):
        while data:
            while min(self.windows) <= 0:
                self.read()
            size = min(len(data), *self.windows)
            self.write(DATA, data[:size])
            self.windows = [window - size for window in self.windows]
            data = data[size:]


def hello(call, version):
    request = bytes([0x0A, 6, 0x08, version, 0x12, 2, 0x10, 2])
    call.send(struct.pack(">BI", 0, len(request)) + request)
    while not (answer := call.read()):
        pass
    print(answer)


def frame(call, size):
    sent = 0
    try:
        call.send(struct.pack(">BI", 0, size))
        while sent < size:
            call.send(bytes(min(MAX_DATA, size - sent)))
            sent += MAX_DATA
        print("sent whole")
    except OSError:
        print(f"cut short after {sent >> 20} MiB")


if __name__ == "__main__":
    host, port, action, number = sys.argv[1:]
    {"hello": hello, "frame": frame}[action](Call(host, int(port)), int(number))
