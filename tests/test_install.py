"""The documented install, against an index shaped like PyPI's."""

import subprocess
import sys
import tomllib
import zipfile

from tests import cpp


def write_wheel(folder, name, version, needs=(), extras=()):
    stem = f"{name.replace('-', '_')}-{version}"
    lines = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"]
    lines += [*(f"Provides-Extra: {x}" for x in extras), *(f"Requires-Dist: {x}" for x in needs)]
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(lines))
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any")


def test_pip_takes_the_newest_pytorch_and_the_toolkit_that_it_names(tmp_path):
    """PyTorch names one toolkit, never the newest. Its releases for CUDA 12 name none."""
    project = tomllib.loads((cpp.ROOT / "pyproject.toml").read_text())["project"]
    wanted = (x for extra in ("cuda13", "hf") for x in project["optional-dependencies"][extra])
    write_wheel(
        tmp_path, "ours", "1", [x for x in wanted if x.startswith(("torch", "cuda-toolkit"))]
    )
    for version in ("12.9.1", "13.0.3", "13.5.1", "14.0.0"):
        write_wheel(tmp_path, "cuda-toolkit", version, extras=["cublas", "cudart", "nvrtc"])
    write_wheel(tmp_path, "torch", "2.14.1", ["cuda-toolkit[cublas]==13.0.3"])
    write_wheel(tmp_path, "torch", "2.9.1")
    flags = "--dry-run", "--ignore-installed", "--no-index", "--find-links", tmp_path
    command = sys.executable, "-m", "pip", "install", *flags, "ours"
    done = subprocess.run(
        command, env={"PIP_CONFIG_FILE": "/dev/null"}, capture_output=True, text=True
    )
    assert "Would install cuda-toolkit-13.0.3 ours-1 torch-2.14.1" in done.stdout, done.stderr
