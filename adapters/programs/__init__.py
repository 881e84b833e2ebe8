"""Programs that Forge installs and starts for the user."""
