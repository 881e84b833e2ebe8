# Temporal needs this file to exist. Its defaults serve Forge.
{}
