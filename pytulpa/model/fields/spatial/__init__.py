"""Fields over areas and sites, and their interactions with time."""
