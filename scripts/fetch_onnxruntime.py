"""Unpacks onnxruntime's headers into the user's cache, for the tests of the C interface.

No wheel has them, so they come from conda-forge. Needs scripts/requirements/headers.txt.
"""

import asyncio
import sys
import tempfile
from pathlib import Path

import rattler
from rattler.package_streaming import download_and_extract

# The headers are the same for every processor.
_PLATFORM = "linux-64"
_PACKAGE = "onnxruntime-cpp ==1.24.2 hc421db2_0_cpu"
_SHA256 = "b7bfb985994f2fd5efec3e513e07f4ee54b5b452db93f9e3c377fbffc4a1561c"


async def fetch(target: Path) -> None:
    gateway = rattler.Gateway()
    (records,) = await gateway.query(["conda-forge"], [_PLATFORM], [_PACKAGE], recursive=False)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as work:
        unpacked = Path(work) / target.name
        digest, _ = await download_and_extract(rattler.Client(), records[0].url, unpacked)
        if digest.hex() != _SHA256:
            sys.exit(f"{_PACKAGE} has the checksum {digest.hex()}, not {_SHA256}")
        unpacked.rename(target)


if __name__ == "__main__":
    asyncio.run(fetch(Path(sys.argv[1])))
