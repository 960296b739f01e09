"""Serve the explorer on loopback."""

import os
import threading
import webbrowser
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from urllib.parse import parse_qsl, urlsplit

from beliefnet.explorer.lessons import LESSONS
from beliefnet.explorer.pages import render

HOST = "127.0.0.1"


class Server(ThreadingTCPServer):
    daemon_threads = True
    allow_reuse_address = os.name != "nt"  # on Windows it would share a port that is in use
    drawing = threading.Lock()  # neither Matplotlib nor Graphviz is safe in threads


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        address = urlsplit(self.path)
        try:
            lesson = LESSONS[address.path]
            values = lesson.values(dict(parse_qsl(address.query)))
        except KeyError:
            self.send_error(HTTPStatus.NOT_FOUND, explain="The explorer has no such view")
        except ValueError as error:
            self.send_error(HTTPStatus.BAD_REQUEST, explain=str(error))
        else:
            with Server.drawing:
                page = render(lesson, values).encode()
            self.do_HEAD()
            self.wfile.write(page)

    def do_HEAD(self) -> None:
        """An open page also asks for this, to learn whether the server still runs."""
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()

    def handle(self) -> None:
        with suppress(ConnectionError):  # the reader has moved on
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        """Requests are of no interest in the terminal."""


def serve(port: int | None, *, headless: bool) -> None:
    """Until it is interrupted."""
    try:
        server = Server((HOST, port or 0), Handler)
    except OSError as error:
        raise OSError(f"The explorer cannot use port {port}: {error.strerror}. Choose another with --port.") from None
    with server:
        address = f"http://{HOST}:{server.server_address[1]}/"
        print(f"The explorer is at {address} until you press Ctrl+C.", flush=True)
        if not headless:  # some browsers return only when they are closed
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        server.serve_forever()
