"""Makes the candidates for a repository's recipe from its files. Nothing here runs a command."""
