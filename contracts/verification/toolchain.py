"""A toolchain is the runtimes, compilers and package managers that a recipe needs, named as conda-forge names them."""

from collections.abc import Mapping
from typing import Annotated, NamedTuple

from pydantic import Field, StringConstraints

ANY_VERSION = "*"

PackageName = Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9_.-]{0,63}$")]
# "3.12" is any 3.12.x. A comma means "and", and a bar "or": ">=18,<21|22".
_BOUND = r"(>=|<=|>|<)?[0-9]+(\.[0-9]+){0,3}"
VersionRange = Annotated[str, StringConstraints(max_length=200, pattern=rf"^(\*|{_BOUND}([,|]{_BOUND})*)$")]
Toolchain = Annotated[Mapping[PackageName, VersionRange], Field(max_length=30)]


class Package(NamedTuple):
    programs: tuple[str, ...]
    probe: str  # a line for `sh` that prints the version, and fails if the package is missing
    default: str = ANY_VERSION  # installed if it is in the range, since the newest breaks many older projects
    needs: tuple[str, ...] = ()


KNOWN_PACKAGES: Mapping[str, Package] = {
    "python": Package(
        ("python3", "python", "pip", "pip3", "pytest", "tox", "nox"),
        # Debian's may lack ensurepip, and then cannot make an environment.
        "python3 -c 'import sys; from importlib.util import find_spec; "
        """print(sys.version) if find_spec("ensurepip") else sys.exit(1)'""",
        default="3.12",
    ),
    "uv": Package(("uv", "uvx"), "uv --version", needs=("python",)),
    "poetry": Package(("poetry",), "poetry --version", needs=("python",)),
    "nodejs": Package(("node", "npm", "npx"), "node --version && command -v npm", default="22"),
    "pnpm": Package(("pnpm",), "pnpm --version", default="10", needs=("nodejs",)),
    "yarn": Package(("yarn",), "yarn --version", default="1", needs=("nodejs",)),
    "bun": Package(("bun", "bunx"), "bun --version"),
    "go": Package(("go", "gofmt"), "go version"),
    "rust": Package(("cargo", "rustc"), "rustc --version && command -v cargo", needs=("c-compiler",)),
    "openjdk": Package(
        ("java", "javac", "mvnw", "gradlew"), r"javac -version 2>&1 | sed -n 's/^javac \(1\.\)*//p'", "17"
    ),
    "maven": Package(("mvn",), "mvn --version", needs=("openjdk",)),
    "gradle": Package(("gradle",), "gradle --version", default="8", needs=("openjdk",)),
    "ruby": Package(("ruby", "bundle", "gem", "rake", "rspec"), "ruby --version && command -v bundle", default="3.3"),
    "c-compiler": Package(("cc", "gcc"), "cc -dumpversion"),
    "cxx-compiler": Package(("c++", "g++"), "c++ -dumpversion", needs=("c-compiler",)),
    "make": Package(("make",), "make --version"),
    "cmake": Package(("cmake", "ctest"), "cmake --version", default="3", needs=("make", "cxx-compiler")),
    "meson": Package(("meson",), "meson --version", needs=("ninja", "cxx-compiler")),
    "ninja": Package(("ninja",), "ninja --version"),
    "postgresql": Package(("postgres", "initdb", "psql", "createdb", "pg_isready"), "postgres --version"),
    "redis-server": Package(("redis-server", "redis-cli"), "redis-server --version"),
    "mysql-server": Package(("mysqld",), "mysqld --version", default="8"),
    "mongodb": Package(("mongod",), "mongod --version"),
}


def may_provide(toolchain: Toolchain, program: str) -> bool:
    return any(name not in KNOWN_PACKAGES or program in KNOWN_PACKAGES[name].programs for name in toolchain)


def describe_toolchain(toolchain: Toolchain) -> str:
    return ", ".join(name if version == ANY_VERSION else f"{name} {version}" for name, version in toolchain.items())
