"""The typed, frozen data that every other package passes around. It imports none of them."""
