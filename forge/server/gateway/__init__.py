"""The gateway: webhooks, the operator's API and the console. It decides nothing."""
