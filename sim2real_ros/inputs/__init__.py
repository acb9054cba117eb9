"""Named sensors: how their messages are decoded, and the buffer of their newest readings."""
