import pytest

from catalog.recipes.versions import version_range
from tests.support.candidates import first

NODE = {"package.json": '{"scripts": {"test": "node --test"}}'}
PYTHON = {"test_a.py": ""}


@pytest.mark.parametrize(
    ("package", "written", "meant"),
    [
        ("nodejs", "v20.11.1", "20.11.1"),
        ("nodejs", "20.x", "20"),
        ("nodejs", "lts/iron", "20"),
        ("nodejs", "lts/*", "*"),
        ("nodejs", "^18.17 || >=20", ">=18.17,18|>=20"),
        ("python", ">=3.9, <3.13, !=3.10.*", ">=3.9,<3.13"),
        ("python", "~=3.10", ">=3.10,3"),
        ("python", "pypy3.10", "*"),
        ("ruby", "~> 3.2.1", ">=3.2.1,3.2"),
        ("openjdk", "1.8", "8"),
        ("openjdk", "17.0.2+8", "17"),
        ("rust", "stable", "*"),
    ],
)
def test_each_notation_is_translated(package, written, meant):
    assert version_range(package, written) == meant


@pytest.mark.parametrize(
    ("files", "toolchain"),
    [
        ({**NODE, ".nvmrc": "v18\r\n"}, {"nodejs": "18"}),
        ({**NODE, ".tool-versions": "ruby 3.3.0\nnodejs 22.1.0\n"}, {"nodejs": "22.1.0"}),
        (
            {"package.json": '{"scripts": {"test": "x"}, "packageManager": "pnpm@9.1.0+sha512.ab"}'},
            {"pnpm": "9.1.0", "nodejs": "*"},
        ),
        ({**PYTHON, "pyproject.toml": "[project]\nrequires-python = '>=3.13'"}, {"python": ">=3.13"}),
        (
            {**PYTHON, "pyproject.toml": "[project]\nrequires-python = '>=3.9'", ".python-version": "3.10\n"},
            {"python": "3.10"},
        ),
        ({**PYTHON, "mise.toml": "[tools]\npython = '3.12'"}, {"python": "3.12"}),
        ({"go.mod": "module m\n\ngo 1.22.3\n"}, {"go": ">=1.22.3"}),
    ],
)
def test_the_toolchain_has_the_versions_that_the_repository_names(files, toolchain):
    assert first(files).toolchain == toolchain
