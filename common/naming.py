"""The operator's naming templates."""

import re
import unicodedata


def fill(template: str, run_id: str, title: str, summary: str = "", ticket: str | None = None) -> str:
    number = (ticket or "").rpartition("#")[2]
    return template.format(run=run_id[:8], slug=_slug(title), title=title, summary=summary, ticket=number)


def _slug(title: str) -> str:
    plain = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode().lower()
    return "-".join(re.findall("[a-z0-9]+", plain)[:6])[:40].strip("-") or "change"
