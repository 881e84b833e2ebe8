"""The gateway serves webhooks, the operator's API and the console. It passes commands on to the run's workflow."""
