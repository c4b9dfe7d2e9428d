"""The fixture that pytest finds wherever this package is installed."""

from collections.abc import Iterator

import pytest

from .testing import Archive


@pytest.fixture
def aconn_archive() -> Iterator[Archive]:
    """A private media driver and Archive. Give its `keywords` to each source and sink."""
    with Archive() as archive:
        yield archive
