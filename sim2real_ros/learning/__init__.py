"""The learners and all around them. No control process runs any of it."""
