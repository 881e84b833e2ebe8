"""What is trusted: nodes, roles, shipped tools, built-in definitions, and the rules definitions must meet."""
