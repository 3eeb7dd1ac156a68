"""Hosts for tests: network namespaces that reach each other and nothing else.

    with network(3) as net:
        first, second, third = net.hosts
        run(*first.prefix, "server", "--listen", first.address)
        net.delay, net.loss = 0.01, 0.02
        net.cut(first, third)

Each has a TUN device, and a thread routes among them, because not every kernel has netem.
"""

import fcntl
import os
import random
import secrets
import select
import shutil
import signal
import socket
import struct
import subprocess
import threading
import time
from collections import deque
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import FLEETRUN, PATIENCE, read, words

# Reserved for documentation. Hosts start at 9, so that text and numbers sort differently.
SUBNET, FIRST = "203.0.113", 9
MTU = 65000  # The fewer packets, the less time in Python.
TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x1, 0x1000


def output(*command):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


@dataclass(frozen=True)
class Host:
    namespace: str
    address: str

    @property
    def prefix(self):
        """What to put before a command to run it here. The command keeps the process id."""
        return ["ip", "netns", "exec", self.namespace]

    def start(self, *command, **variables):
        """Starts a command in this host's own folder, which is named after its address."""
        return Command(self, command, variables)

    def pids(self):
        return [int(pid) for pid in output("ip", "netns", "pids", self.namespace).split()]

    def listeners(self):
        """The `address:port` of every TCP socket that listens here."""
        lines = output(*self.prefix, "ss", "-Htln").splitlines()
        # gRPC listens on IPv4 addresses through IPv6 sockets.
        return [line.split()[3].removeprefix("[::ffff:").replace("]:", ":") for line in lines]

    def reset_connections(self):
        """Resets this host's established TCP connections, and returns how many it reset."""
        return len(output(*self.prefix, "ss", "-HtnK", "state", "established").splitlines())


class Command(subprocess.Popen):
    """Runs in the background, with its output and errors in one file."""

    def __init__(self, host, command, variables):
        Path(host.address).mkdir(exist_ok=True)
        self.log = Path(host.address, f"output-{secrets.token_hex(4)}")
        with self.log.open("w") as log:
            super().__init__(
                words([*host.prefix, *command]),
                cwd=host.address,
                env=os.environ | variables,
                stdout=log,
                stderr=log,
            )

    def expect(self, status, *phrases):
        """Waits for it to exit with `status`, having said `phrases`."""
        assert self.wait(PATIENCE) == status, read(self.log)
        for phrase in phrases:
            assert phrase in read(self.log)


def launch(hosts, *arguments, **variables):
    """Starts the same fleetrun on each host."""
    return [host.start(FLEETRUN, *arguments, **variables) for host in hosts]


def expect_all(commands, status, *phrases):
    for command in commands:
        command.expect(status, *phrases)


def listing(hosts, port=None):
    return ",".join(f"{host.address}:{port}" if port else host.address for host in hosts)


class Network:
    """The router. Its settings can change at any time, and spare what a host sends to itself."""

    def __init__(self, devices):
        self.hosts = list(devices)
        self.delay = 0.0  # Seconds, each way.
        self.loss = 0.0  # The share of packets to drop at random.
        self.lost = 0  # How many have been.
        self._devices = {socket.inet_aton(host.address): fd for host, fd in devices.items()}
        self._cuts = set()

    def cut(self, host, *others):
        """Silently drops all packets between `host` and `others`, by default all other hosts."""
        self._cuts |= self._links(host, others)

    def heal(self, host, *others):
        self._cuts -= self._links(host, others)

    def _links(self, host, others):
        ends = [(host.address, other.address) for other in others or self.hosts]
        return {frozenset(map(socket.inet_aton, pair)) for pair in ends}

    def route(self, stop):
        """Forwards packets until `stop` is set."""
        chance = random.Random(0)
        queue = deque()
        poll = select.poll()
        for fd in self._devices.values():
            poll.register(fd, select.POLLIN)
        while not stop.is_set():
            wait = max(queue[0][0] - time.monotonic(), 0) if queue else 0.05
            for fd, _ in poll.poll(1000 * wait):
                packet = os.read(fd, MTU)
                source, target = packet[12:16], packet[16:20]
                if packet[0] >> 4 != 4 or target not in self._devices:
                    continue
                if chance.random() < self.loss:
                    self.lost += 1
                elif frozenset((source, target)) not in self._cuts:
                    queue.append((time.monotonic() + self.delay, self._devices[target], packet))
            while queue and queue[0][0] <= time.monotonic():
                os.write(*queue.popleft()[1:])


def remove(host):
    """Kills what a test left running on `host`, which would keep the namespace alive."""
    for pid in host.pids():
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    output("ip", "netns", "delete", host.namespace)


def create(host, cleanup):
    """Makes the namespace, and returns the descriptor of its device."""
    added = subprocess.run(["ip", "netns", "add", host.namespace], capture_output=True, check=False)
    if added.returncode != 0:
        pytest.skip(f"cannot make a network namespace: {added.stderr.decode().strip()}")
    cleanup.callback(remove, host)
    try:
        fd = os.open("/dev/net/tun", os.O_RDWR)
        cleanup.callback(os.close, fd)
        fcntl.ioctl(
            fd, TUNSETIFF, struct.pack("16sH22x", host.namespace.encode(), IFF_TUN | IFF_NO_PI)
        )
    except OSError as error:
        pytest.skip(f"cannot make a TUN device: {error}")
    output("ip", "link", "set", host.namespace, "netns", host.namespace, "name", "eth0")
    inside = ["ip", "-netns", host.namespace]
    output(*inside, "address", "add", f"{host.address}/24", "dev", "eth0")
    output(*inside, "link", "set", "eth0", "mtu", str(MTU), "up")
    output(*inside, "link", "set", "lo", "up")
    return fd


@contextmanager
def network(count):
    """A Network of `count` hosts. The test is skipped if they cannot be made."""
    if not (shutil.which("ip") and shutil.which("ss")):
        pytest.skip("iproute2 is not installed")
    name = f"fleet{secrets.token_hex(3)}"  # It names a device too, so it must be short.
    hosts = [Host(f"{name}-{index}", f"{SUBNET}.{FIRST + index}") for index in range(count)]
    with ExitStack() as cleanup:
        router = Network({host: create(host, cleanup) for host in hosts})
        stop = threading.Event()
        thread = threading.Thread(target=router.route, args=[stop])
        thread.start()
        cleanup.callback(thread.join)
        cleanup.callback(stop.set)
        yield router
