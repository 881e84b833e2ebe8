"""Creates a run, and pins what it may use: its repositories, its checks and its authority."""
