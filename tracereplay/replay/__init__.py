"""Replays experiments in contained processes, and gives back evidence."""
