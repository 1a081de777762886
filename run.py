"""Set up .venv from the lock file, then run the tests or a sushi-bridge command in it.

python3 run.py demo      any sushi-bridge command, with its arguments
python3 run.py test      pytest in parallel, with its arguments (-n0 for one process)
python3 run.py lint      ruff, mypy and the direction of imports
python3 run.py benchmark the benchmarks, with their arguments

VENV_SUFFIX is added to the name .venv, so that a second version of Python can have an environment of its own.
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENV = ROOT / (".venv" + os.environ.get("VENV_SUFFIX", ""))
PYTHON = ENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def set_up() -> None:
    inputs = (ROOT / "requirements.lock").read_text() + (ROOT / "pyproject.toml").read_text()
    wanted = hashlib.sha256(f"{inputs}{ROOT}{sys.version_info[:2]}".encode()).hexdigest()
    stamp = ENV / "installed"
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing into {ENV.name} ...", file=sys.stderr)
    venv.create(ENV, clear=True, with_pip=True, symlinks=os.name != "nt")
    # The lock is complete, and overrides pins that pip's resolver would insist on.
    install = [PYTHON, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-deps"]
    subprocess.run([*install, "-r", ROOT / "requirements.lock"], check=True)
    subprocess.run([*install, "--no-build-isolation", "-e", ROOT], check=True)
    stamp.write_text(wanted)


def main(arguments: list[str]) -> int:
    set_up()
    if arguments == ["lint"]:
        checks = [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports", "--no-logo"]]
        return max(subprocess.call([PYTHON.with_name(name), *more], cwd=ROOT) for name, *more in checks)
    if arguments[:1] == ["test"]:
        workers = min(2 * (os.cpu_count() or 1), 16)  # Many tests wait, so each core has room for two.
        parallel = [f"--numprocesses={workers}", "--dist=worksteal"]
        return subprocess.call([PYTHON, "-m", "pytest", *parallel, *arguments[1:]], cwd=ROOT)
    if arguments[:1] == ["benchmark"]:
        return subprocess.call([PYTHON, ROOT / "benchmarks/run.py", *arguments[1:]])
    command = [str(PYTHON), "-m", "sushi_bridge", *arguments]
    if os.name != "nt":
        os.execv(PYTHON, command)  # so that a signal reaches the server itself
    return subprocess.call(command)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("sushi-bridge needs Python 3.11 or later.")
    sys.exit(main(sys.argv[1:]))
