"""From microphones to talkers, and from decisions to sound."""
