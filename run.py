"""Sets up a virtual environment beside this file, then runs a command in it.

It runs on any recent Python with pip and venv. If that is not the version in `.python-version`, uv provides that one.

python3 run.py test [PYTEST OPTIONS]
python3 run.py lint
python3 run.py demo --out demo      (or any other jaxtrack command)
"""

import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VERSION = (ROOT / ".python-version").read_text().strip()
ENVIRONMENT = ROOT / f".venv-{VERSION}"
SCRIPTS = "Scripts" if sys.platform == "win32" else "bin"
LINTERS = [["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"], ["lint-imports"]]


def run_setup(*command: "str | Path") -> None:
    """Standard output is reserved for the user's command."""
    subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)


def create_environment() -> None:
    if sys.version.startswith(f"{VERSION}."):
        run_setup(sys.executable, "-m", "venv", ENVIRONMENT)
        return
    with tempfile.TemporaryDirectory() as directory:
        run_setup(sys.executable, "-m", "venv", directory)
        run_setup(Path(directory, SCRIPTS, "python"), "-m", "pip", "install", "--quiet", "uv")
        options = "--quiet", "--no-project", "--python", VERSION
        run_setup(Path(directory, SCRIPTS, "uv"), "run", *options, "python", "-m", "venv", ENVIRONMENT)


def install(extra: "str | None") -> None:
    project = (ROOT / "pyproject.toml").read_bytes()
    marker = ENVIRONMENT / f"installed-{extra or 'base'}"
    if marker.exists() and marker.read_bytes() == project:
        return
    print(f"Installing into {ENVIRONMENT}", file=sys.stderr)
    create_environment()
    target = f".[{extra}]" if extra else "."
    run_setup(ENVIRONMENT / SCRIPTS / "python", "-m", "pip", "install", "--quiet", "--editable", target)
    marker.write_bytes(project)


def main(command: str = "--help", *arguments: str) -> int:
    install(command if command in ("test", "lint") else None)
    scripts = ENVIRONMENT / SCRIPTS
    if command == "test":
        return subprocess.call([scripts / "python", "-m", "pytest", *arguments], cwd=ROOT)
    if command == "lint":
        return max(subprocess.call([scripts / program, *options], cwd=ROOT) for program, *options in LINTERS)
    return subprocess.call([scripts / "jaxtrack", command, *arguments])


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
