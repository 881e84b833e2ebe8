"""One module a station (projector, operation, reducer), and what stations share. Prompts are files."""
