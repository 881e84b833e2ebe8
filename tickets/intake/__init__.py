"""Reads what webhooks and polls point to, and records what is new in the ledger."""
