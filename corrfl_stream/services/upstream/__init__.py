"""A site's end of its link to the trainer."""
