"""Times and usage, in words."""

from views.status import UsageView


def duration(milliseconds: float) -> str:
    minutes, seconds = divmod(round(milliseconds / 1000), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60:02}m"
    return f"{minutes}m {seconds:02}s" if minutes else f"{milliseconds / 1000:.1f}s"


def spending(usage: UsageView) -> str:
    if not usage.calls:
        return ""
    parts = ["1 model call" if usage.calls == 1 else f"{usage.calls} model calls", f"{usage.total:,} tokens"]
    if usage.estimated_calls:
        parts[-1] += f" (estimated for {usage.estimated_calls} of the calls)"
    if usage.cache_read_tokens:
        parts.append(f"{usage.cache_read_tokens:,} more from cache ({usage.cache_hit_rate:.0%} of input)")
    parts.append(usage.cost_in_words)
    return ", ".join(parts)
