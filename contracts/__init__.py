"""Versioned values that cross a boundary, the settings schema, ports and errors."""
