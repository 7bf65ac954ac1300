"""OpenDev."""
