"""Puts an executor, as a user who is not root, in a network namespace where stand-ins play every other host.

The stand-ins write each connection, datagram and look-up that reaches them to `reached.log` in the executor's home.
"""

import contextlib
import ctypes
import fcntl
import os
import socket
import struct
import sys
import threading

from teatro_actors.executor.network import linux

PRELUDE = "from tests.actors.executor.network.world import enter; enter()\n"
NEW_USER, NEW_NETWORK, NEW_MOUNTS, BIND, SET_FLAGS, SIGNAL_AT_PARENTS_END = (
    0x10000000,
    0x40000000,
    0x20000,
    4096,
    0x8914,
    1,
)
SITE, OTHER, OFFICE, PROXY, RESOLVER, OWN = "8.1.0.1", "8.1.0.2", "10.0.0.5", "10.0.0.8", "10.0.0.53", "8.1.0.99"
NAMES = {
    **dict.fromkeys(("site.test", "pypi.org", "registry.npmjs.org"), SITE),
    **dict.fromkeys(("office.test", "mirror.test"), OFFICE),
    "other.test": OTHER,
    "loop.test": "127.0.0.1",
    "self.test": OWN,
    "proxy.test": PROXY,
}
DATABASE = 5432
SERVERS = [(host, port) for host in (SITE, OTHER, OFFICE, OWN) for port in (22, 80, 443, 8080)]
libc = ctypes.CDLL(None, use_errno=True)


def enter():
    if os.environ.get("IN_WORLD"):
        return
    home, user, group = sys.argv[1], os.getuid(), os.getgid()
    assert libc.unshare(NEW_USER | NEW_NETWORK | NEW_MOUNTS) == 0
    for name, content in {"setgroups": "deny", "uid_map": f"1000 {user} 1", "gid_map": f"1000 {group} 1"}.items():
        with open(f"/proc/self/{name}", "w") as file:
            file.write(content)
    with open(f"{home}/resolv.conf", "w") as file:
        file.write(f"nameserver {RESOLVER}\n")
    assert libc.mount(f"{home}/resolv.conf".encode(), b"/etc/resolv.conf", None, BIND, None) == 0
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as link:
        fcntl.ioctl(link, SET_FLAGS, struct.pack("16sH22x", b"lo", 1))
        linux.route_everything_to_loopback(link, OWN)
    log = os.open(f"{home}/reached.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    stand_ins = [(_bound(where), _serve_page) for where in (*SERVERS, ("127.0.0.1", DATABASE))]
    stand_ins += [(_bound((PROXY, 3128)), _serve_proxy), (_bound("\0abstract", socket.AF_UNIX), _serve_page)]
    datagrams = [_bound(where, kind=socket.SOCK_DGRAM) for where in ((RESOLVER, 53), (SITE, 443), ("127.0.0.1", 8125))]
    if os.fork() == 0:
        libc.prctl(SIGNAL_AT_PARENTS_END, 9)
        for listener, serve in stand_ins:
            _in_thread(_accept, listener, serve, log)
        for receiver in datagrams:
            _in_thread(_receive, receiver, log)
        threading.Event().wait()
    os.execve(sys.executable, sys.orig_argv, {**os.environ, "IN_WORLD": "1"})  # This drops the capabilities.


def _in_thread(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


def _bound(where, family=socket.AF_INET, kind=socket.SOCK_STREAM):
    made = socket.socket(family, kind)
    if family == socket.AF_INET:
        made.setsockopt(socket.SOL_IP, socket.IP_TRANSPARENT, 1)
    made.bind(where)
    if kind == socket.SOCK_STREAM:
        made.listen(512)
    return made


def _accept(listener, serve, log):
    name = listener.getsockname()
    name = "abstract" if isinstance(name, bytes) else "{}:{}".format(*name)
    while True:
        connection = listener.accept()[0]
        os.write(log, f"{name}\n".encode())
        _in_thread(serve, connection, name, log)


def _head(reader):
    return [line.decode().strip() for line in iter(lambda: reader.readline().replace(b"\r\n", b""), b"")]


def _serve_page(connection, name, log):
    """Speaks first on ssh's port. On the others it names itself, and repeats the request's body."""
    with contextlib.suppress(OSError), connection, connection.makefile("rb") as reader:
        if name.endswith(":22"):
            connection.sendall(b"SSH-2.0-stand-in\r\n")
            return
        length = sum(int(line.split()[1]) for line in _head(reader) if line.lower().startswith("content-length:"))
        page = f"page of {name}\n".encode() + reader.read(length)
        connection.sendall(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n" % len(page) + page)


def _serve_proxy(connection, name, log):
    """Wants the password `p@ss`, and opens tunnels to port 443 only."""
    with connection, connection.makefile("rb") as reader:
        head = _head(reader)
        if not head:
            return
        os.write(log, f"proxy {head[0].removesuffix(' HTTP/1.1')}\n".encode())
        method, target, _ = head[0].split()
        if "Proxy-Authorization: Basic YWRhOnBAc3M=" not in head:
            connection.sendall(b"HTTP/1.1 407 Who\r\n\r\n")
        elif method != "CONNECT":
            connection.sendall(b"HTTP/1.0 200 OK\r\n\r\nproxied page\n")
            connection.shutdown(socket.SHUT_WR)
            if rest := reader.read():
                os.write(log, b"proxy also got " + rest)
        elif target.endswith(":443"):
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            _serve_page(connection.dup(), f"tunnel to {target}", log)
        else:
            connection.sendall(b"HTTP/1.1 403 No\r\n\r\n")


def _receive(receiver, log):
    while True:
        query, sender = receiver.recvfrom(512)
        if b"\0" not in query[12:]:
            os.write(log, b"datagram\n")
            continue
        end = query.index(b"\0", 12)
        name = bytes(byte if byte > 32 else 46 for byte in query[13:end]).decode()
        os.write(log, f"look-up {name}\n".encode())
        record = b""
        if name in NAMES and query[end + 2] == 1:
            record = b"\xc0\x0c\0\1\0\1\0\0\0\0\0\4" + socket.inet_aton(NAMES[name])
        head = struct.pack("!5H", 0x8180 if name in NAMES else 0x8183, 1, bool(record), 0, 0)
        receiver.sendto(query[:2] + head + query[12 : end + 5] + record, sender)
