"""Amounts of money, in words."""

_SMALLEST_SHOWN = 0.0001


def dollars(amount: float) -> str:
    """An amount above zero is never rounded to zero."""
    if 0 < amount < _SMALLEST_SHOWN:
        return f"under ${_SMALLEST_SHOWN}"
    return f"${amount:,.2f}" if amount >= 1 else f"${amount:.4f}"
