"""The console: pages for the people who decide, rendered on the server from the read models."""
