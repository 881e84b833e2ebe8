"""What the many servers that speak Chat Completions need beyond OpenAI's specification."""
