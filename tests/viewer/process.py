"""`heatlight view` as a process of its own, to be stopped, killed and started again on one port."""

import json
import multiprocessing
import os
import pkgutil
import signal
import sys
import time
from contextlib import suppress

import httpx

from tests.storage.shots import SMALL_RIG
from tests.viewer.serving import PATIENCE_S, until

BEFORE_THE_CAMERAS = "heatlight.rigs.rig:Rig.take_shot"
BEFORE_THE_FILE = "heatlight.storage.writer:SessionWriter.save"
BEFORE_THE_NOTE = "heatlight.workflows.capturing.field_day:FieldDay._annotate_new"
BEFORE_THE_CHECK = "heatlight.workflows.capturing.field_day:_check"


class ViewProcess:
    def __init__(self, folder):
        self.session, self.rig = folder / "day", folder / "rig.toml"
        self.rig.write_text(SMALL_RIG)
        self.url = None
        self._folder, self._process = folder, None
        # Forked from a process that has done the imports, which cost more than all the rest.
        self._context = multiprocessing.get_context("forkserver")
        self._context.set_forkserver_preload(["heatlight.viewer.server", "heatlight.cli", __name__])

    def start(self, *options, hold=None, rig=True):
        """Calls of the function that `hold` names wait for `release`."""
        for name in ("stdout", "reached", "released"):
            (self._folder / name).unlink(missing_ok=True)
        port = httpx.URL(self.url).port if self.url else 0
        arguments = ["view", self.session, "--json", "--port", port, *options]
        arguments += ["--rig", self.rig] * rig
        work = [str(each) for each in arguments], self._folder, hold
        self._process = self._context.Process(target=_run, args=work)
        self._process.start()
        links = until(self._links)
        self.url = links["url"]
        return links

    def wait_until_held(self):
        until((self._folder / "reached").exists)

    def release(self):
        (self._folder / "released").touch()

    def interrupt(self):
        os.kill(self._process.pid, signal.SIGINT)

    def wait(self):
        self._process.join(PATIENCE_S)
        assert "Traceback" not in (self._folder / "stderr").read_text()
        return self._process.exitcode

    def stop(self):
        self.interrupt()
        assert self.wait() == 130

    def kill(self):
        self._process.kill()
        self._process.join()

    def close(self):
        if self._process:
            self.kill()

    def _links(self):
        assert self._process.is_alive(), (self._folder / "stderr").read_text()
        with suppress(OSError, ValueError):
            return json.loads((self._folder / "stdout").read_text())


def _run(arguments, folder, hold):
    from heatlight.cli import main

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    sys.stdout, sys.stderr = ((folder / name).open("w", 1) for name in ("stdout", "stderr"))
    if hold:
        module, _, path = hold.partition(":")
        owner_name, _, name = path.rpartition(".")
        owner = pkgutil.resolve_name(f"{module}:{owner_name}")
        original = getattr(owner, name)

        def held(*arguments, **keywords):
            (folder / "reached").touch()
            while not (folder / "released").exists():
                time.sleep(0.02)
            return original(*arguments, **keywords)

        setattr(owner, name, held)
    sys.exit(main(arguments))
