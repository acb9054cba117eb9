"""The parts of the recording and replay benchmark."""
