"""A worked example of a custom tool. Stdout is the result; a non-zero exit is an error that the model reads."""

import json
import sys
from pathlib import Path

pattern, payload, context = sys.argv[1:]
arguments = json.loads(sys.stdin.read() if payload == "-" else payload)
root = Path(json.loads(context)["workspace_root"])

counts = {path: len(path.read_text(errors="replace").split()) for path in root.glob(pattern) if path.is_file()}
if not counts:
    sys.exit(f"No file matches {pattern}")
for path in sorted(counts, key=lambda path: (-counts[path], path))[: arguments.get("top", 20)]:
    print(counts[path], path.relative_to(root))
