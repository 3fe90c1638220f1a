"""A web server on loopback that can be told to misbehave."""

import base64
import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, path = self.server, urlsplit(self.path).path
        server.asked.append((self.path, self.headers))
        if server.login and self.headers.get("Authorization") != f"Basic {server.login}":
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="rocks"')
            return self.end_headers()
        file = server.folder / path.lstrip("/")
        if not file.is_file():
            return self.send_error(404)
        fault = server.faults.pop(0) if server.faults and server.victim in path else ""
        if fault == "silent":
            return server.closing.wait()
        if fault == "busy":
            return self.send_error(503)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if server.resumes else 0
        body = file.read_bytes()[start:]
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(body)))
        if fault == "encoded":
            self.send_header("Content-Encoding", "gzip")
        self.end_headers()
        with suppress(OSError):
            half = body[: len(body) // 2]
            self.wfile.write({"cut": half, "stall": half, "garbled": body[::-1]}.get(fault, body))
        return server.closing.wait() if fault == "stall" else None

    def do_CONNECT(self):
        """As a proxy, it stalls."""
        self.server.asked.append((self.path, self.headers))
        self.server.closing.wait()

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder, faults=(), victim="", resumes=True, login="", certificate=None):
    """Each of `faults` strikes one request for a file that has `victim` in its path."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.folder, server.faults, server.victim = folder, list(faults), victim
        server.resumes, server.asked, server.closing = resumes, [], threading.Event()
        pair = login if ":" in login else f"{login}:"
        server.login = login and base64.b64encode(pair.encode()).decode()
        server.url = f"http://127.0.0.1:{server.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
            server.url = server.url.replace("http", "https")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
