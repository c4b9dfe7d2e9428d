"""A private driver and Archive for a program's own tests. With pytest, ask for the fixture `aconn_archive`."""

import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self, TypedDict

from . import _process
from ._errors import Error
from ._handles import Source

# No test is likely to choose this stream, whose source only keeps the Archive running.
_IDLE_STREAM_ID = 2**31 - 1


class Keywords(TypedDict):
    aeron_directory_name: str


class Archive:
    """Runs a driver and an Archive in new directories until it is closed, which also deletes those.

    with Archive() as archive, aconn.Sink(**archive.keywords, stream_id=1001, record=True) as sink:
        sink.offer(b"hello")
    """

    def __init__(self) -> None:
        with ExitStack() as stack:
            memory = stack.enter_context(tempfile.TemporaryDirectory(prefix="aconn-test-", dir="/dev/shm"))
            disk = stack.enter_context(tempfile.TemporaryDirectory(prefix="aconn-test-"))
            self.driver_directory = Path(memory, "driver")
            self.archive_directory = Path(disk)
            # The library then keeps no note of this directory outside it.
            (self.archive_directory / "aconn.disposable").touch()
            self._keeper = stack.enter_context(
                Source(
                    **self.keywords,
                    stream_id=_IDLE_STREAM_ID,
                    launch_embedded_archive=True,
                    archive_directory_name=disk,
                )
            )
            stack.callback(self._close_handles_left_open)
            self._stack = stack.pop_all()

    @property
    def keywords(self) -> Keywords:
        """What puts a source or a sink on this driver and Archive, in this process or another."""
        return {"aeron_directory_name": str(self.driver_directory)}

    def close(self) -> None:
        """Also closes this process's sources and sinks on this driver, as a test that failed leaves them."""
        self._stack.close()

    def _close_handles_left_open(self) -> None:
        for handle in _process.handles_on(str(self.driver_directory)):
            if handle is not self._keeper:
                # What a sink could not deliver goes with the directories anyway.
                with suppress(Error):
                    handle._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
