"""A real server on loopback, and a client for it."""

import json
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread
from urllib.parse import urlsplit

from sepset.server import listening
from sepset.server.api import Answers
from sepset.server.application import application
from sepset.server.description import describe


@contextmanager
def served(model, token=None, hosts=(), port=0, **limits):
    """Yields the address."""
    with listening.listen("127.0.0.1", port) as listener:
        access = listening.access_for("127.0.0.1", hosts, token)
        routes = application(Answers(model, **limits), describe(model, "model"), access)
        server, address = listening.server_of(routes), listening.address_of(listener, access)
        thread = Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join()


def ask(address, path, body=None, **headers):
    """The status and the document. With a body, the request is a POST."""
    with closing(HTTPConnection(urlsplit(address).netloc, timeout=60)) as connection:
        content = body if body is None or isinstance(body, bytes) else json.dumps(body)
        connection.request("GET" if body is None else "POST", path, content, headers)
        response = connection.getresponse()
        text = response.read()
        return response.status, json.loads(text) if "json" in response.headers["content-type"] else text


@contextmanager
def proxied(address):
    """Yields the address of a reverse proxy on loopback, which keeps the Host and adds its own headers."""

    class Forward(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            added = {"X-Forwarded-For": self.client_address[0], "X-Forwarded-Host": self.headers["Host"]}
            with closing(HTTPConnection(urlsplit(address).netloc, timeout=60)) as connection:
                connection.request(self.command, self.path, body, dict(self.headers) | added)
                response = connection.getresponse()
                self.send_response_only(response.status)
                for header in response.getheaders():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(response.read())

        def do_POST(self):
            self.do_GET()

    with HTTPServer(("127.0.0.1", 0), Forward) as proxy:
        thread = Thread(target=proxy.serve_forever, args=[0.01])
        thread.start()
        try:
            yield f"http://127.0.0.1:{proxy.server_port}/"
        finally:
            proxy.shutdown()
            thread.join()
