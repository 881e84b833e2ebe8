"""The root of Forge's error tree. `contracts.errors` has the rest."""


class ForgeError(Exception):
    """The base of every error that Forge expects and handles."""


class BadInput(ForgeError):
    """What a person gave cannot be used, so the request is refused."""
