"""Decoding and steering in real time, on Lab Streaming Layer (LSL) and sound devices."""
