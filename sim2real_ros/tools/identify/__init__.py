"""System identification: fits the site under which the simulator reproduces a recording."""
