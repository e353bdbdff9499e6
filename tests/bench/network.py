"""Times what the network of the level `auto` adds to a command: `python -m tests.bench.network`."""

import contextlib
import socket
import statistics
import threading
import time

from tests.actors.executor.driver import ExecutorProcess

STEPS = 300
MEGABYTES = 500


def milliseconds(executor, command):
    began = time.perf_counter()
    assert executor.succeeds(command)
    return 1000 * (time.perf_counter() - began)


def send_zeros(server):
    with contextlib.suppress(OSError):
        while True:
            with server.accept()[0] as connection:
                for _ in range(MEGABYTES):
                    connection.sendall(bytes(10**6))


def main():
    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=send_zeros, args=[server], daemon=True).start()
        port = server.getsockname()[1]
        with contextlib.closing(ExecutorProcess("bubblewrap")) as executor:
            for level in ("ask", "auto") * 3:
                executor.new_project()
                executor.context(approvals=level, saved_approvals=(f"port {port}",))
                first = milliseconds(executor, "true")
                step = statistics.median(milliseconds(executor, "true") for _ in range(STEPS))
                speed = 1000 * MEGABYTES / milliseconds(executor, f"cat </dev/tcp/127.0.0.1/{port} >/dev/null")
                print(f"{level:5} first command {first:5.1f} ms, later ones {step:.2f} ms, download {speed:.0f} MB/s")
                executor.leave()


if __name__ == "__main__":
    main()
