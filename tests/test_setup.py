"""What `make` refuses, before it installs anything."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("system", "pretence", "advice"),
    [
        ("Windows_NT", "", "inside WSL 2"),
        ("", "sys.version_info = (3, 15, 0)", "Python 3.11 to 3.14"),
        ("", "sys.version_info = (3, 10, 0)", "Python 3.11 to 3.14"),
        ("", "platform.system, platform.machine = lambda: 'Darwin', lambda: 'x86_64'", "no build for Darwin on x86_64"),
    ],
)
def test_an_unsupported_platform_is_refused_at_once(tmp_path, system, pretence, advice):
    for name in ("Makefile", "pyproject.toml", "requirements.lock"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "python").write_text(f"import platform, sys\n{pretence}\nexec(sys.argv[2])")
    command = ["make", "run", f"OS={system}", f"PYTHON={sys.executable} python"]
    made = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert made.returncode and advice in made.stderr and not (tmp_path / ".venv").exists()
