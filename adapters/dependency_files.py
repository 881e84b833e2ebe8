"""Recognises the files in which a repository declares its dependencies."""

import re

_DEPENDENCY_FILE = re.compile(
    r"(^|/)(pyproject\.toml|setup\.(py|cfg)|(uv|poetry|yarn|Cargo)\.lock|[^/]*requirements[^/]*(/[^/]*)?\.txt"
    r"|package(-lock)?\.json|npm-shrinkwrap\.json|pnpm-(lock|workspace)\.yaml|\.npmrc|Cargo\.toml|go\.(mod|sum|work))$"
)


def is_dependency_file(path: str) -> bool:
    return bool(_DEPENDENCY_FILE.search(path))
