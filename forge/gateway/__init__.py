"""The gateway: webhooks, and the operator's API. It decides nothing."""
