from catalog.tools.text_files import encode, read_for_editing
from common.textfile import Encoding
from contracts.ports.tools import ToolContext


async def run(context: ToolContext, path: str, content: str) -> str:
    file = await context.workspace.locate_for_writing(path)
    encoding = Encoding(b"", "utf-8")
    if file.exists():
        # A model sees neither the encoding nor the line endings, so it cannot be asked to keep them.
        before, encoding = read_for_editing(file)
        if "\r" not in content and 0 < before.count("\r\n") == before.count("\n"):
            content = content.replace("\n", "\r\n")
    file.parent.mkdir(parents=True, exist_ok=True)
    size = file.write_bytes(encode(content, encoding))
    return f"Wrote {size:,} bytes to {path}."
