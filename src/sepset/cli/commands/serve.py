"""The command `sepset serve`."""

import gc
import math
from functools import partial
from threading import Thread
from typing import Annotated

from click import IntRange

from sepset.cli.options import Memory, Threads, WorkLimit
from sepset.cli.query import ModelFile
from sepset.cli.signatures import Option
from sepset.model.model import scopes_of
from sepset.runtime.extras import require_extra
from sepset.runtime.kernels import process

# With no more than 2^12 joint states, plain Python is quick enough, and nothing need be compiled.
_FEW_LOG2_STATES = 12
_network = partial(Option, panel="Network")


def serve(
    source: ModelFile,
    port: Annotated[
        int | None,
        _network(metavar="N", type=IntRange(0, 65535), help="By default 8350, or else a free one."),
    ] = None,
    host: Annotated[
        str, _network(metavar="ADDRESS", help="Where to listen. Beyond loopback, requests need a token.")
    ] = "127.0.0.1",
    token: Annotated[
        str | None,
        _network(
            metavar="SECRET",
            envvar="SEPSET_TOKEN",
            show_envvar=True,
            help="By default, a new one where one is needed.",
        ),
    ] = None,
    allow_host: Annotated[
        list[str] | None,
        _network(metavar="NAME", help="Another name of this server, which then needs a token."),
    ] = None,
    no_browser: Annotated[bool, Option(help="Only print the address.")] = False,
    memory: Memory = None,
    threads: Threads = None,
    work_limit: WorkLimit = 30,
) -> None:
    """A what-if page: click a finding, and watch the probabilities move. The limits are for each request."""
    for module in ("starlette", "uvicorn"):
        require_extra(module, "serve")
    import webbrowser

    from sepset.server import listening
    from sepset.server.api import Answers
    from sepset.server.application import application
    from sepset.server.description import describe

    subject = source.network or source.model
    answers = Answers(subject, memory=memory, threads=threads, work_limit=work_limit)
    with listening.listen(host, port) as listener:
        access = listening.access_for(listener.getsockname()[0], [host, *(allow_host or ())], token)
        routes = application(answers, describe(subject, source.path.name), access)
        # Decide now whether to compile, so that no request waits for the compiler.
        is_tiny = sum(map(math.log2, scopes_of(answers.model).variables.cardinalities)) <= _FEW_LOG2_STATES
        process.mode = process.mode or ("never" if is_tiny else "always")
        answers.warm_up()
        server = listening.server_of(routes)
        server.config.load()
        gc.freeze()  # Keeps requests from waiting while the collector scans the model and Numba.
        address = listening.address_of(listener, access)
        print(f"Serving at {address} (Ctrl-C stops it)", flush=True)
        if not no_browser:
            opened = listening.one_time_address(routes, address, access) if access.token else address
            Thread(target=webbrowser.open, args=[opened], daemon=True).start()
        server.run([listener])
