"""What the stations around a pull request share."""
