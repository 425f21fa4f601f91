"""Listening on this machine alone, until the user stops it."""

import os
import socket
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path

import uvicorn
from typer import echo

from mitostroma.errors import UsageError
from mitostroma.results.folder import RESULT, ResultFolder
from mitostroma.results.result import Result
from mitostroma.results.tables import load_results
from mitostroma.results.upgrade.step import upgrade
from mitostroma.viewer.access import ADDRESS, Access
from mitostroma.viewer.library import Library, Reading
from mitostroma.viewer.routes import build_app

OWN_PORTS = range(20_000, 32_000)  # under those that systems hand out, and over those that browsers block


def serve(out: Path, reading: Reading, *, port: int, opens_browser: bool) -> None:
    """Serve the results in `out`, and print the link once it works. Port 0 is a free one."""
    library = Library(out.absolute(), reading, _results_in(out))
    whose = reading.reader or "the first reader"
    whose += ", under whose name there is no review yet" * library.is_new_reader
    with _listen(port) if port else _listen_as_before(library) as listener, suppress(KeyboardInterrupt):
        access = Access(listener.getsockname()[1])
        app = build_app(library, access)
        # The access log would hold the token, and no proxy stands before us whose headers could be trusted.
        config = uvicorn.Config(app, log_level="warning", access_log=False, proxy_headers=False, ws="none")
        echo(f"Open {access.link}\nWhoever has this link can review, as {whose}. Stop with Ctrl-C.")
        if opens_browser:  # some launchers wait until the browser is closed
            threading.Thread(target=webbrowser.open, args=[access.single_use_link], daemon=True).start()
        threading.Thread(target=library.catch_up).start()
        uvicorn.Server(config).run([listener])
    library.finish()


def _results_in(out: Path) -> list[Result]:
    if ResultFolder(out).holds(RESULT):
        raise UsageError(f"{out} is one result. Give the folder that holds it: {out.resolve().parent}")
    if not out.is_dir() or not (results := load_results(out)):
        raise UsageError(f"{out} holds no results. Give the folder that `mitostroma analyze -o` wrote.")
    with suppress(OSError):  # a folder that is read-only can still be looked at
        upgrade(out.absolute())
    return results


def _listen_as_before(library: Library) -> socket.socket:
    """Only on the same port can the browser tell a tab with unsaved verdicts of the new start."""
    with suppress(UsageError):
        return _listen(OWN_PORTS[int(library.identity, 16) % len(OWN_PORTS)])
    return _listen(0)


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((ADDRESS, port))
    except OSError as error:
        raise UsageError(
            f"Port {port} cannot be used ({os.strerror(error.errno or 0)}). "
            "Choose another, or leave --port out."
        ) from error
    # Connections inherit this. Without it a small reply waits 40 ms for the browser's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
