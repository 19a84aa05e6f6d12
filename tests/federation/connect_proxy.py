"""An HTTP CONNECT proxy that tunnels to one host only, and whose links a test can cut."""

import socket
import socketserver
import sys
import threading
from contextlib import suppress


class Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True
    block_on_close = False

    def __init__(self, target="127.0.0.1", address=("127.0.0.1", 0)):
        super().__init__(address, Tunnel)
        self.target, self.ports, self.open, self.flowing = target, set(), set(), threading.Event()
        self.url = "http://{}:{}".format(*self.server_address)
        self.flowing.set()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def cut(self):
        for connection in list(self.open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_):
        self.flowing.set()
        self.shutdown()
        self.cut()
        self.server_close()


class Tunnel(socketserver.StreamRequestHandler):
    def handle(self):
        with suppress(OSError, ValueError):
            method, address, _ = self.rfile.readline().decode().split()
            while self.rfile.readline().strip():
                pass
            host, port = address.rsplit(":", 1)
            if (method, host) != ("CONNECT", self.server.target):
                self.wfile.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")
                return
            with socket.create_connection((host, int(port))) as upstream:
                self.server.ports.add(int(port))
                self.server.open.add(self.connection)
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                threading.Thread(target=self.pump, args=(upstream, self.connection), daemon=True).start()
                self.pump(self.connection, upstream)
        self.server.open.discard(self.connection)

    def pump(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                self.server.flowing.wait()
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


if __name__ == "__main__":
    target, host, port = sys.argv[1:]
    with Proxy(target, (host, int(port))):
        sys.stdin.read()
