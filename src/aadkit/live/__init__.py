"""Acting on decisions: gain control, and running on Lab Streaming Layer."""
