"""Serve the app on loopback."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path


def serve(port: int | None, *, headless: bool) -> None:
    """Until it is interrupted."""
    for package in "marimo", "matplotlib":
        if find_spec(package) is None:
            raise ModuleNotFoundError(name="marimo")
    options = ["--host", "127.0.0.1", *(["--port", str(port)] if port else []), *["--headless"] * headless]
    command = [sys.executable, "-m", "marimo", "run", str(Path(__file__).with_name("app.py")), *options]
    with subprocess.Popen(command) as server:
        try:
            if server.wait():
                raise OSError("The explorer has stopped. If its port is taken, choose another with --port.")
        finally:
            server.terminate()
