"""Draft epics and tasks: their Markdown, their rules, and the tickets that they become."""
