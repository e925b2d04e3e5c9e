"""A real server on loopback, and a client for it."""

import json
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from threading import Thread
from urllib.parse import urlsplit

from sepset.formats.models.node_positions import complete_layout
from sepset.server import listening
from sepset.server.api import Answers
from sepset.server.application import application
from sepset.server.description import describe


@contextmanager
def served(model, token=None, hosts=(), **limits):
    """Yields the address."""
    with listening.listen("127.0.0.1", 0) as listener:
        access = listening.access_for("127.0.0.1", hosts, token)
        routes = application(Answers(model, **limits), describe(model, "model", complete_layout), access)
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
