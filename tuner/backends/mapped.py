"""Which shared libraries this process has loaded."""

from pathlib import Path


def mapped_libraries(prefix: str) -> list[Path]:
    """Returns the loaded libraries whose file names have that prefix."""
    lines = Path("/proc/self/maps").read_text().splitlines()
    paths = (Path(line.split(maxsplit=5)[-1]) for line in lines if prefix in line)
    return [path for path in dict.fromkeys(paths) if path.name.startswith(prefix)]
