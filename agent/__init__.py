"""The agent: its loop, conversation, compaction, budget and tools."""
