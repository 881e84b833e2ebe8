"""The root of Forge's error tree. `contracts.errors` has the rest."""


class ForgeError(Exception):
    """Anything Forge foresaw."""


class BadInput(ForgeError):
    """Refuse: what a person gave cannot be used."""
