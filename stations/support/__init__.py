"""What several stations share."""
