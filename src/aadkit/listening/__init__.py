"""From an amplifier and headphones to steered sound: the steps of ``aadkit listen``."""
