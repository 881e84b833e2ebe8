"""What every sandbox gives a command, and how it reads the result."""

from adapters.processes import Finished
from contracts.sandbox import Exit
from contracts.text import decode_output


def base_environment(home: str, path: str) -> dict[str, str]:
    return {
        "HOME": home,
        "PATH": path,
        "LANG": "C.UTF-8",
        "TERM": "dumb",
        "CI": "true",
        "NO_COLOR": "1",
        "PAGER": "cat",
        "GIT_EDITOR": "false",
        "GIT_OPTIONAL_LOCKS": "0",
        # Bytecode is judged fresh by size and whole seconds, so it can outlive a quick edit.
        "PYTHONDONTWRITEBYTECODE": "1",
    }


def exit_of(finished: Finished) -> Exit:
    return Exit(finished.code, decode_output(finished.stdout), decode_output(finished.stderr), finished.duration_ms)
