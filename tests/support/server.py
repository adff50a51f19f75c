"""Serves a folder on loopback, with faults on request."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        server, name = self.server, urlsplit(self.path).path.lstrip("/")
        server.requests.append(name)
        server.connections.add(self.client_address)
        if server.interfere(self, name):
            return
        file = server.folder / name
        self.reply(200, file.read_bytes()) if file.is_file() else self.reply(404)

    def do_HEAD(self):
        self.reply(200 if (self.server.folder / self.path.lstrip("/")).is_file() else 404)

    def do_POST(self):
        self.do_GET()

    def do_PUT(self):
        self.do_GET()

    def reply(self, status, body=b"", headers=(), length=None):
        self.send_response(status)
        for header in (*headers, ("Content-Length", length or len(body))):
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)
        self.close_connection = length is not None
        return True

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, folder, interfere):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.interfere = folder, interfere
        self.requests, self.connections = [], set()
        self.url = f"http://127.0.0.1:{self.server_port}"

    @property
    def archives_fetched(self):
        return [name for name in self.requests if name.startswith("nar/")]

    def handle_error(self, *_):
        pass  # Clients hang up on purpose.


@contextmanager
def serving(folder, interfere=lambda handler, name: False, tls=None):
    with Server(folder, interfere) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.url = server.url.replace("http:", "https:")
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
