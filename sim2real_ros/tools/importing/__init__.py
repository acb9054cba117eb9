"""Making a bundle from what a training framework exported."""
