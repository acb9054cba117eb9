"""Running a recording through the live code again."""
