"""Between a tracker and a run: intake, admission, the outbox and notifications."""
