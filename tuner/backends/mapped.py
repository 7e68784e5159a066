"""Which shared libraries this process has loaded."""

from pathlib import Path


def mapped_libraries(prefix: str) -> list[Path]:
    """Those whose file names start so."""
    lines = Path("/proc/self/maps").read_text().splitlines()
    paths = (Path(line.split(maxsplit=5)[-1]) for line in lines if prefix in line)
    return [path for path in dict.fromkeys(paths) if path.name.startswith(prefix)]
