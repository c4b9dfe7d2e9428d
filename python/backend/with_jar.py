"""The build that pip runs: maturin's, once Aeron's jar has been put in the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import maturin

_PROJECT = Path(__file__).resolve().parents[1]

os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"


def __getattr__(hook: str) -> Any:
    if hook in ("build_wheel", "build_editable"):
        _fetch_jar()
    return getattr(maturin, hook)


def _fetch_jar() -> None:
    # The script would install Maven, which a call of pip must not.
    if shutil.which("mvn") is None:
        print("Maven is missing, so this build of aconn lacks Aeron's jar: name one in AERON_JAR", file=sys.stderr)
    else:
        subprocess.run([_PROJECT.parent / "scripts/fetch-jar.sh", "--optional", _PROJECT / "aconn/aeron"], check=True)
