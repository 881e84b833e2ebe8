"""Forge beside its peers. Overhead is the time from a reply leaving the endpoint to the next request arriving."""
