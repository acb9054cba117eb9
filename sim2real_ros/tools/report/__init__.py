"""What many runs show, as a page and as tables."""
