"""Facts about a submission's text, and the repairs that can be made to it. Nothing here runs it."""
